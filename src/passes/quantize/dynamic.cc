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

// The power of two that brings weights of up to `steps` levels, at these `scales`, into the range of fp16.
double ShiftIntoFp16Range(Value scales, double steps) {
  const std::vector<double> peaks = PeaksAlong(Reshape(scales, {scales.count()}), 0);
  const double largest = std::ranges::max(peaks) * steps, highest = kMaxFp16 / 4, lowest = kMinNormalFp16 * steps;
  if (largest == 0 || !std::isfinite(largest)) return 1;
  return std::exp2(std::round(std::log2(std::clamp(largest, lowest, highest) / largest)));
}

Value UnderReshapes(Value x) {
  while (x.is(kReshape)) x = x.input(0);
  return x;
}

// The scale of the sums, as a factor for each operand. The left is one number. The right is one, or one for each
// column.
struct Factors {
  Value whole, left, right;
};

Factors SplitScale(Value scale) {
  // The magnitude that 8-bit levels reach, roughly.
  constexpr double kSteps = 128;
  const bool is_product = scale.is(kMul) && (scale.input(0).count() == 1 || scale.input(1).count() == 1);
  Value left = is_product ? scale.input(0) : Scalar(scale, 1 / kSteps);
  Value right = is_product ? scale.input(1) : scale * kSteps;
  if (left.count() != 1 || (left.is_constant() && !right.is_constant() && right.count() == 1)) std::swap(left, right);
  if (const double shift = right.is_constant() ? ShiftIntoFp16Range(right, kSteps) : 1; shift != 1) {
    right = right * shift;
    left = left / shift;
  }
  return {scale, Reshape(left, {}), Reshape(right, {right.count()})};
}

// The integer bias times the scale, for sums whose columns lie along `axis` of `rank`.
Value ScaledBias(Value bias, const Factors& factors, int axis, int rank) {
  const Shape columns = axis < 0 ? Shape{} : With(Shape(rank, 1), axis, factors.right.count());
  // Older quantizers divide a float bias by the scale in the graph. That quotient overflows fp16, and only rounding
  // tells its product with the scale from the float bias.
  Value cast = UnderReshapes(bias), rounded = cast.is(kCast) ? cast.input(0) : Value();
  Value quotient = rounded.is(kFloor) || rounded.is(kRound) ? rounded.input(0) : Value();
  if (quotient.is(kDiv) && UnderReshapes(quotient.input(1)) == factors.whole &&
      quotient.input(0).count() == bias.count() && (axis < 0 || PadRank(bias.shape(), rank) == columns)) {
    return Reshape(quotient.input(0), bias.shape());
  }
  return Cast(bias, factors.left.dtype()) * Reshape(factors.right, columns) * factors.left;
}

// The integers `sums` times the scale, computed in floats. A scale that varies does so along `axis`, which is otherwise
// -1. Null unless `sums` are those of matmuls or convolutions, with changes of layout and a bias after them.
Value ScaledSums(Value sums, const Factors& factors, int axis, int depth = 16) {
  if (depth == 0 || TouchesQuant(sums) || sums->uses > 1) return {};
  if (sums.is(kReshape) || sums.is(kTranspose)) {
    Value x = sums.input(0);
    std::optional<int> before = axis;
    if (axis >= 0) {
      before = sums.is(kReshape) ? AxisAfterReshape(sums.shape(), axis, x.shape())
                                 : static_cast<int>(sums.attrs().List(AttrKey::kPerm)[axis]);
    }
    x = before ? ScaledSums(x, factors, *before, depth - 1) : Value();
    return x ? CloneWith(sums, {x}) : x;
  }
  if (sums.is(kAdd)) {
    Values terms;
    for (Value term : sums->inputs) {
      terms.push_back(term.shape() == sums.shape() ? ScaledSums(term, factors, axis, depth - 1) : Value());
    }
    if (!terms[0] && !terms[1]) return {};
    for (int i = 0; i < 2; ++i) terms[i] = terms[i] ? terms[i] : ScaledBias(sums.input(i), factors, axis, sums.rank());
    return terms[0] + terms[1];
  }
  if (!(sums.is(kMatMul) || sums.is(kConv)) || sums.input(2) || (axis >= 0 && axis != sums.rank() - 1)) return {};
  const DType dtype = factors.left.dtype();
  Value right = sums.attrs().Int(AttrKey::kTransposeB) ? Unsqueeze(factors.right, 1) : factors.right;
  return CloneWith(
      sums, {IntegersAsFloats(sums.input(0), dtype) * factors.left, IntegersAsFloats(sums.input(1), dtype) * right});
}

Value ScaleOperands(Value sums, Value scale) {
  if (sums.dtype() != DType::kInt32 || scale.rank() > sums.rank()) return {};
  const Shape shape = PadRank(scale.shape(), sums.rank());
  const auto varies = std::ranges::find(shape, scale.count());
  const int axis = scale.count() == 1 ? -1 : static_cast<int>(varies - shape.begin());
  if (axis >= 0 && (varies == shape.end() || sums.dim(axis) != scale.count())) return {};
  return ScaledSums(sums, SplitScale(UnderReshapes(scale)), axis);
}

}  // namespace

Rewrite ScaleIntegerMatMuls() {
  const Pattern scale = Any([](Value value) { return IsFloat(value.dtype()); });
  const Pattern sums = Only(Is(kCast, {Any()}));
  return {"scale_integer_products", sums * scale,
          [=](const Match& m) { return ScaleOperands(m[sums].input(0), m[scale]); }};
}

}  // namespace hb
