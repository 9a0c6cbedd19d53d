#include "passes/htp/bounds.h"

#include <cmath>

#include "ir/fp16_range.h"
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/htp/common.h"

namespace hb {

Interval RangeOf(const Element& element) {
  const double zero = element.quant->zero_point(), step = element.quant->scale();
  return {(Lowest(element.dtype) - zero) * step, (Highest(element.dtype) - zero) * step};
}

bool IsNeverNegative(Value x, int depth) {
  using enum Op;
  if (x.is_constant()) {
    const Ints values = ReadInts(x);
    return *std::min_element(values.begin(), values.end()) >= 0;
  }
  if (x.is(kArgMax) || x.is(kArgMin) || x.is(kTopKIndices) || x.dtype() == DType::kBool) return true;
  if (depth == 0 || IsFloat(x.dtype())) return false;
  const auto operand = [&](Value input) { return IsNeverNegative(input, depth - 1); };
  if (x.is(kRelu) || x.is(kMax)) return x.is(kRelu) || operand(x.input(1)) || operand(x.input(0));
  const bool keeps_sign = x.is(kReshape) || x.is(kCast) || x.is(kAdd) || x.is(kMul) || x.is(kMin) || x.is(kCumSum);
  return keeps_sign && std::all_of(x->inputs.begin(), x->inputs.end(), operand);
}

double LowerBound(Value x, int depth) {
  using enum Op;
  if (depth == 0 || TouchesQuant(x)) return -INFINITY;
  if (x.is_constant()) return std::ranges::min(ReadDoubles(x));
  const bool is_square = x.is(kMul) && x.input(0) == x.input(1);
  if (is_square || x.is(kAbs) || x.is(kRelu) || x.is(kSqrt) || x.is(kExp)) return 0;
  const auto operand = [&](int i) { return LowerBound(x.input(i), depth - 1); };
  if (x.is(kClip)) return x.attrs().Real(AttrKey::kMinValue);
  if (x.is(kAdd)) return operand(0) + operand(1);
  if (x.is(kMax)) return std::max(operand(0), operand(1));
  if (x.is(kReduceSum) || x.is(kReduceMean)) return operand(0) >= 0 ? 0 : -INFINITY;
  return Has(x.op(), kMovesValues) ? operand(0) : -INFINITY;
}

double Reach(Value x, int depth) {
  using enum Op;
  if (x.is_constant()) {
    const std::vector<double> values = ReadDoubles(x);
    return std::max(std::ranges::max(values), -std::ranges::min(values));
  }
  if (x.is(kSigmoid) || x.is(kTanh) || x.is(kSoftmax)) return 1;
  if (x.is(kSqrt)) return std::sqrt(2 * kMaxFp16);
  const auto operand = [&](int i) { return depth > 0 && !TouchesQuant(x) ? Reach(x.input(i), depth - 1) : INFINITY; };
  if (x.is(kAdd) || x.is(kMax)) return operand(0) + operand(1);
  if (x.is(kClip)) return std::max(-x.attrs().Real(AttrKey::kMinValue), x.attrs().Real(AttrKey::kMaxValue));
  return Has(x.op(), kMovesValues) ? operand(0) : INFINITY;
}

}  // namespace hb
