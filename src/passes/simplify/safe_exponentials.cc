// An exponential overflows fp16 from 11.1 on, and loses precision below -9.7. So where its logarithm is taken, or it is
// divided by another, the formula is computed on the exponents.
#include <cmath>

#include "ir/formulas.h"
#include "ir/ops.h"
#include "passes/simplify/safe_formulas.h"
#include "passes/simplify/spellings.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

Value Softplus(Value x) { return Make(kSoftplus, {x}); }
Value Negated(Value x) { return x.is(kNeg) ? x.input(0) : -x; }

// Whether the exponents are x - max(x) or -|x|, as in a formula that is safe already.
bool IsShifted(Value exponents) {
  if (exponents.is(kNeg)) return exponents.input(0).is(kAbs);
  if (!exponents.is(kSub)) return false;
  Value peak = Unbroadcast(exponents.input(1));
  while (peak.is(kReshape) || peak.is(kMin) || peak.is(kMax)) peak = peak.input(0);
  return peak.is(kReduceMax) && peak.input(0) == exponents.input(0);
}

// log(exp(a) + exp(b)). The larger is clamped, so that two of minus infinity do not give NaN.
Value LogOfSum(Value a, Value b) {
  Value larger = Max(a, b);
  return larger + Softplus(Min(a, b) - Max(larger, Lowest(a.dtype())));
}

Value LogOf(Value value, int depth = 4);

// As LogOf, for a value that is not arithmetic with a number.
Value LogOfNode(Value node, int depth) {
  if (node->inputs.empty() || !IsPlainFloat(node)) return {};
  Value x = node.input(0);
  if (node.is(kExp)) return IsShifted(x) ? Value() : x;
  if (node.is(kSigmoid)) return -Softplus(Negated(x));
  if (node.is(kSoftmax)) return Make(kLogSoftmax, {x}, node.attrs());
  if (node.is(kSub) && ScalarOf(x) == 1 && node.input(1).is(kSigmoid) && IsPlainFloat(node.input(1))) {
    return Reshape(-Softplus(node.input(1).input(0)), node.shape());
  }
  const bool is_binary = node.is(kAdd) || node.is(kMul) || node.is(kDiv);
  const std::optional<Average> mean = AsAverage(node);
  const bool is_clip = node.is(kClip) && node.attrs().Real(kMinValue) > 0;
  const bool moves =
      node.is(kTranspose) || node.is(kSlice) || node.is(kTile) || node.is(kGather) || node.is(kGatherElements);
  Value first = depth > 0 && (is_binary || mean || is_clip || moves) ? LogOf(x, depth - 1) : Value();
  if (!first) return {};
  if (is_clip) return Clip(first, std::log(node.attrs().Real(kMinValue)), std::log(node.attrs().Real(kMaxValue)));
  if (moves) return CloneWith(node, node.input(1) ? Values{first, node.input(1)} : Values{first});
  if (mean) {
    Value total = Reshape(LogSumExp(first, mean->axes), node.shape());
    return node.is(kReduceSum) ? total : total - std::log(RowSize(x, mean->axes));
  }
  Value second = LogOf(node.input(1), depth - 1);
  if (!second) return {};
  return node.is(kAdd) ? LogOfSum(first, second) : node.is(kMul) ? first + second : first - second;
}

// The logarithm of a value that is made of exponentials, computed without them. Null for any other value.
Value LogOf(Value value, int depth) {
  const Peeled outer = PeelScalars(value);
  Value result = LogOfNode(outer.operand, depth);
  if (!result) return {};
  if (outer.factor != 1) result = result + std::log(outer.factor);
  if (outer.term > 0)
    result = outer.term == 1 ? Softplus(result) : LogOfSum(result, Scalar(result, std::log(outer.term)));
  if (outer.floor > outer.term) result = Max(result, std::log(outer.floor));
  return Reshape(result, value.shape());
}

Value SafeLogarithm(Value node) {
  if (!IsPlainFloat(node)) return {};
  // The logarithm of a flag is a mask, which the logarithm of fp16's least number is too shallow for.
  Value x = node.input(0);
  return x.is(kCast) && x.input(0).dtype() == DType::kBool ? Select(x.input(0), Scalar(x, 0), -INFINITY) : LogOf(x);
}

bool IsExponential(Value value) { return value.is(kExp) && IsPlainFloat(value); }

// exp(x) / sum(exp(x)).
Value AsSoftmax(const Quotient& quotient, const Peeled& denominator) {
  const std::optional<Average> sum = AsAverage(denominator.operand);
  if (!sum || sum->x != quotient.numerator || !IsExponential(sum->x) || denominator.factor != 1 ||
      !denominator.operand.is(kReduceSum) || !LinesUp(quotient.denominator, sum->x, sum->axes)) {
    return {};
  }
  Value x = sum->x.input(0);
  const bool is_guarded = denominator.term > 0 || denominator.floor > 0;
  if (is_guarded && IsShifted(x)) return {};
  Value weights = sum->axes.size() == 1 ? Softmax(x, static_cast<int>(sum->axes[0]))
                                        : AlongRows(x, sum->axes, [](Value rows) { return Softmax(rows, -1); });
  if (!is_guarded) return weights;
  // The weights add up to sum / max(sum + term, floor), and not to one.
  Value total = LogSumExp(x, sum->axes), share;
  if (denominator.term > 0) share = Sigmoid(total - std::log(denominator.term));
  if (denominator.floor > denominator.term) {
    Value bound = Exp(Min(total - std::log(denominator.floor), 0));
    share = share ? Min(share, bound) : bound;
  }
  return weights * share;
}

// exp(a) / (exp(a) + exp(b)), exp(a) / (1 + exp(a)), and anything over 1 + exp(a).
Value AsSigmoid(const Quotient& quotient, const Peeled& denominator) {
  Value top = quotient.numerator, sum = denominator.operand;
  if (denominator.floor > 0 || denominator.factor != 1 || sum.shape() != quotient.denominator.shape()) return {};
  if (IsExponential(sum) && denominator.term > 0) {
    Value x = denominator.term == 1 ? sum.input(0) : sum.input(0) - std::log(denominator.term);
    if (top == sum) return Sigmoid(x);
    // exp(a) - 1 over exp(a) + 1 is a tanh.
    if (top.is(kSub) && top.input(0) == sum && ScalarOf(top.input(1)) == denominator.term) return Tanh(x * 0.5);
    return top * (denominator.term == 1 ? Sigmoid(Negated(x)) : Sigmoid(Negated(x)) / denominator.term);
  }
  if (!sum.is(kAdd) || denominator.term > 0 || !std::ranges::all_of(sum->inputs, IsExponential)) return {};
  for (int side = 0; side < 2; ++side) {
    Value own = sum.input(side), other = sum.input(1 - side);
    if (top == own) return Sigmoid(own.input(0) - other.input(0));
    if (top.is(kSub) && top->inputs == Values{own, other}) return Tanh((own.input(0) - other.input(0)) * 0.5);
  }
  return {};
}

Value SafeQuotient(Value node) {
  const std::optional<Quotient> quotient = AsQuotient(node);
  if (!quotient) return {};
  const Peeled denominator = PeelScalars(quotient->denominator);
  Value result = AsSoftmax(*quotient, denominator);
  if (!result) result = AsSigmoid(*quotient, denominator);
  return result ? BroadcastTo(result, node.shape()) : result;
}

}  // namespace

Rewrites SafeExponentials() {
  return {{"safe_logarithm", {kLog}, SafeLogarithm}, {"safe_quotient", {kMul, kDiv}, SafeQuotient}};
}

}  // namespace hb
