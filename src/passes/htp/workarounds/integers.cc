// Workarounds for integers. HTP passes some of them through float32, which is exact only up to 2^24, and rounds some
// divisions the wrong way.
#include <bit>

#include "base/error.h"
#include "ir/fp16_range.h"
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/htp/bounds.h"
#include "passes/htp/workarounds/workarounds.h"

namespace hb {
namespace {

using enum Op;

// HTP's compiler divides integers by a power of two with a shift, which rounds down and not towards zero. It does not
// do so for a negative divisor, so x / n becomes 0 - x / -n.
Value DivideByNegative(Value node) {
  Value x = node.input(0), divisor = node.input(1);
  if (x.dtype() != DType::kInt32 || TouchesQuant(node)) return {};
  const double number = ScalarOf(divisor).value_or(0);
  if (number < 2 || !std::has_single_bit(static_cast<uint64_t>(number)) || IsNeverNegative(x)) return {};
  return 0 - x / -divisor;
}

bool HoldsFlags(Value x) {
  while (x.is(kCast) || Has(x.op(), kMovesValues)) x = x.input(0);
  return x.dtype() == DType::kBool;
}

// HTP's sums of integers are exact only up to 2^24, so the high and the low bits are summed separately.
Value SumInHalves(Value node) {
  Value x = node.input(0);
  if (x.dtype() != DType::kInt32 || TouchesQuant(node) || HoldsFlags(x)) return {};
  Value high = x / 1024;
  return CloneWith(node, {high}) * 1024 + CloneWith(node, {x - high * 1024});
}

// HTP computes a scatter that adds or multiplies integers in float32. So one that adds scatters the high and the low
// bits separately, and one that multiplies is decomposed.
Value ExactScatter(Value node) {
  const int64_t reduction = node.attrs().Int(AttrKey::kReduction);
  if (node.dtype() != DType::kInt32 || TouchesQuant(node)) return {};
  if (reduction == kReduceByMul) {
    if (Value spelt = Decompose(node)) return spelt;
    Refuse("the NPU cannot multiply so many scattered integers exactly");
  }
  if (reduction != kReduceByAdd) return {};
  Value x = node.input(0), places = WrappedIndices(node), updates = node.input(2), high = x / 1024,
        more = updates / 1024;
  return CloneWith(node, {high, places, more}) * 1024 +
         CloneWith(node, {x - high * 1024, places, updates - more * 1024});
}

// HTP casts an integer beyond fp16's range to NaN, so the integer is clamped first.
Value ClampBeforeCast(Value node) {
  Value x = node.input(0);
  if (node.dtype() != DType::kFloat16 || x.dtype() != DType::kInt32 || TouchesQuant(node) || HoldsFlags(x)) return {};
  return Cast(Clip(x, -kMaxFp16, kMaxFp16), node.dtype());
}

// HTP's ArgMax of int32 is not exact, so it is decomposed.
Value ExactArgMax(Value node) {
  return node.input(0).dtype() == DType::kInt32 && !TouchesQuant(node) ? Decompose(node) : Value();
}

}  // namespace

Rewrites AvoidHtpIntegerFaults() {
  return {{"divide_by_negative", {kDiv}, DivideByNegative}, {"exact_integer_argument", {kArgMax}, ExactArgMax}};
}

Rewrites GuardHtpIntegers() {
  return {{"sum_in_halves", {kReduceSum, kCumSum}, SumInHalves},
          {"clamp_before_cast", {kCast}, ClampBeforeCast},
          {"exact_scatter", {kScatterNd, kScatterElements}, ExactScatter}};
}

}  // namespace hb
