// Dynamic quantization multiplies integer matrices, casts the sums to float and scales them. The sums overflow fp16,
// and only our CPU backend has a fast integer matmul. So for the other backends each scale moves to the operand that it
// came from, and the matmul or convolution runs in float.
#include <cmath>

#include "ir/fp16_range.h"
#include "ir/ops.h"
#include "passes/quantize/quantize.h"

namespace hb {
namespace {

using enum Op;

// Whether the floats `x` are known to be whole numbers.
bool IsWhole(Value x, int depth = 4) {
  if (const auto number = x.is_constant() ? ScalarOf(x) : std::nullopt) return *number == std::floor(*number);
  if (x.is(kRound)) return true;
  const bool keeps_whole = x.is(kMin) || x.is(kMax) || x.is(kNeg) || x.is(kSub) || x.is(kReshape) || x.is(kTranspose);
  return keeps_whole && depth > 0 &&
         std::all_of(x->inputs.begin(), x->inputs.end(), [&](Value input) { return IsWhole(input, depth - 1); });
}

// The integers `x` as floats. Where they were cast from floats that hold whole numbers, those floats are used.
Value IntegersAsFloats(Value x, DType dtype) {
  if (x.is(kReshape) || x.is(kTranspose)) return CloneWith(x, {IntegersAsFloats(x.input(0), dtype)});
  return Cast(x.is(kCast) && IsWhole(x.input(0)) ? x.input(0) : x, dtype);
}

// `factor`, shaped to scale the columns of the matmul's second operand. Null unless it is one number or one per column.
Value ForColumns(Value factor, Value product) {
  if (factor.count() != 1 && (factor.count() != product.dim(-1) || factor.dim(-1) != factor.count())) return {};
  return Reshape(factor, product.attrs().Int(AttrKey::kTransposeB) ? Shape{factor.count(), 1} : Shape{factor.count()});
}

// The power of two that brings weights of up to `steps` levels, at these `scales`, into the range of fp16.
double ShiftIntoFp16Range(Value scales, double steps) {
  const std::vector<double> peaks = PeaksAlong(Reshape(scales, {scales.count()}), 0);
  const double largest = std::ranges::max(peaks) * steps, highest = kMaxFp16 / 4, lowest = kMinNormalFp16 * steps;
  if (largest == 0 || !std::isfinite(largest)) return 1;
  return std::exp2(std::round(std::log2(std::clamp(largest, lowest, highest) / largest)));
}

Value ScaleOperands(Value sums, Value scale) {
  Value product = sums.input(0);
  if (!(product.is(kMatMul) || product.is(kConv)) || IsFloat(product.dtype()) || TouchesQuant(product) ||
      product.input(2) || product->uses > 1) {
    return {};
  }
  while (scale.is(kReshape) && scale.count() == 1) scale = scale.input(0);
  // The magnitude that 8-bit levels reach, roughly.
  constexpr double kSteps = 128;
  const bool is_product = scale.is(kMul) && (scale.input(0).count() == 1 || scale.input(1).count() == 1);
  Value left = is_product ? scale.input(0) : Scalar(scale, 1 / kSteps);
  Value right = is_product ? scale.input(1) : scale * kSteps;
  if (left.count() != 1 || (left.is_constant() && !right.is_constant() && right.count() == 1)) std::swap(left, right);
  right = ForColumns(right, product);
  if (!right) return {};
  if (const double shift = right.is_constant() ? ShiftIntoFp16Range(right, kSteps) : 1; shift != 1) {
    right = right * shift;
    left = left / shift;
  }
  return CloneWith(product, {IntegersAsFloats(product.input(0), sums.dtype()) * Reshape(left, {}),
                             IntegersAsFloats(product.input(1), sums.dtype()) * right});
}

}  // namespace

Rewrite ScaleIntegerMatMuls() {
  const Pattern scale = Any([](Value value) { return IsFloat(value.dtype()); });
  const Pattern sums = Only(Is(kCast, {Any()}));
  return {"scale_integer_products", sums * scale, [=](const Match& m) { return ScaleOperands(m[sums], m[scale]); }};
}

}  // namespace hb
