// Operators that combine the elements along some axes. Along those, the padding is first made neutral.
#include <cmath>

#include "padding/rules.h"

namespace hb::padding {
namespace {

using enum AttrKey;
using enum Op;

AxisSet SetOf(const Ints& axes) {
  AxisSet set = 0;
  for (const int64_t axis : axes) set |= Only(axis);
  return set;
}

// The first element is a true one, and a copy of it changes no maximum or minimum, nor the place of the first.
Padded FillWithFirst(Padder& p, const Padded& x, AxisSet axes) {
  return p.FillFrom(x, axes, [&](Value values) {
    for (int axis = 0; axis < values.rank(); ++axis) {
      if ((axes & x.padded_axes() & Only(axis)) != 0) values = Slice(values, axis, 0, 1);
    }
    return values;
  });
}

// The mean along the one of `axes` that is longer than one, as a product with a row of weights. On the NPU that costs
// less than even a plain mean. Null if there is no such axis, or the weights would be too small for fp16.
Value MeanAsProduct(Padder& p, const Padded& x, Ints axes) {
  constexpr int64_t kLongest = 8192;
  EraseIf(axes, [&](int64_t axis) { return x.value.shape()[axis] == 1; });
  if (axes.size() != 1 || x.stored) return {};
  const Shape rows = AroundAxis(x.value.shape(), static_cast<int>(axes[0]));
  if (rows[1] > kLongest || rows[2] == 1) return {};
  Value weights = p.Mask(x, Only(axes[0]), {x.value.dtype()}, FeedKind::kMeanWeights);
  return MatMul(Reshape(weights, {1, 1, rows[1]}), Reshape(p.Tamed(x).value, rows));
}

Value TrueMean(Padder& p, const Padded& x, const Ints& axes, bool keep_dims) {
  const AxisSet set = SetOf(axes);
  Value plain = Reduce(kReduceMean, x.value, axes, keep_dims);
  if ((set & x.padded_axes()) == 0) return plain;
  if (!IsFloat(plain.dtype())) p.Refuse("it takes a mean of integers");
  p.RequireFloats();
  if (Value product = MeanAsProduct(p, x, axes)) return Reshape(product, plain.shape());
  Value mean = Reduce(kReduceMean, p.Fill(x, set, 0).value, axes, keep_dims);
  return mean * Reshape(p.Ratio(x, set), Shape(mean.rank(), 1));
}

// `x` plus a mask that is far below any score at the padding along `axis`. Where `x` may be a mask of the model's, its
// padding is replaced by ours first. So the padding lies below even a row that the model hides as a whole, and a row
// of padding has scores that are not hidden.
Value WithMask(Padder& p, const Padded& x, int axis) {
  const AxisSet along = x.padded_axes() & Only(axis);
  if (along == 0) return p.Tamed(x).value;
  Value scores = x.value, mask = Select(p.Mask(x, along, {DType::kBool}), Scalar(scores, 0), Lowest(scores.dtype()));
  if (x.finite != Finite::kAll) scores = Select(p.Mask(x, kEveryAxis, {DType::kBool}), scores, mask);
  return scores + mask;
}

// Scores are mostly a sum with a bias that is small, and that all layers share. The mask then goes into the bias.
Value HideInBias(Padder& p, Value scores, int axis) {
  const Padded& sum = p[scores];
  while (scores.is(kReshape) && p[scores.input(0)].value == sum.value) scores = scores.input(0);
  for (int side = 0; side < 2 && scores.is(kAdd); ++side) {
    const Padded& products = p[scores.input(side)];
    Padded bias = p[scores.input(1 - side)];
    if (products.finite != Finite::kAll || products.axes != sum.axes || bias.value.count() >= scores.count()) continue;
    bias.zeros <<= scores.rank() - bias.value.rank();
    bias.axes.insert(bias.axes.begin(), scores.rank() - bias.value.rank(), Layout());
    bias.value = Reshape(bias.value, PadRank(bias.value.shape(), scores.rank()));
    bool fits = bias.axes[axis] == sum.axes[axis];
    for (int i = 0; i < scores.rank(); ++i) fits = fits && (bias.value.dim(i) == 1 || bias.axes[i] == sum.axes[i]);
    if (fits) return products.value + WithMask(p, bias, axis);
  }
  return {};
}

// Quantized scores move to the top of a 16-bit range, whose lowest level hides the padding. That loses nothing of 8
// bits, and up to three of 16. Null if the range would be too short.
Value HideInLevels(Padder& p, Padded x, int axis) {
  constexpr double kLeastDepth = 24, kMostSteps = 8;
  const Element& narrow = *x.stored;
  const double span = (Highest(narrow.dtype) - Lowest(narrow.dtype)) * narrow.quant->scale();
  const double steps =
      std::exp2(std::max(std::ceil(std::log2((span + kLeastDepth) / 65534 / narrow.quant->scale())), 0.0));
  if (steps > kMostSteps) return {};
  const double scale = narrow.quant->scale() * steps;
  const double zero = 65535 - std::ceil((Highest(narrow.dtype) - narrow.quant->zero_point()) / steps);
  x.stored = {DType::kUInt16, PerTensor(static_cast<float>(scale), static_cast<int32_t>(zero))};
  x.value = Dequantize(Quantize(x.value, *x.stored), x.value.dtype());
  return p.Fill(std::move(x), Only(axis), -INFINITY).value;
}

// The mean of each group of channels, as [batch, 1, 1, channels].
Value GroupMeans(Value means, int64_t groups) {
  Value grouped = Reshape(means, {means.dim(0), groups, means.dim(3) / groups});
  return Reshape(BroadcastTo(Reduce(kReduceMean, grouped, {2}), grouped.shape()), means.shape());
}

}  // namespace

Padded PadReduction(Padder& p, Value node) {
  const bool gives_places = node.is(kArgMax) || node.is(kArgMin);
  const Ints axes = gives_places ? Ints{node.attrs().Int(kAxis)} : node.attrs().List(kAxes);
  const AxisSet set = SetOf(axes);
  const bool keep_dims = node.attrs().Int(kKeepDims) != 0;
  const Padded x = p.Compact(p[node.input(0)], gives_places ? set : 0);
  Padded result{.finite = gives_places ? Finite::kAll : x.finite};
  if (node.is(kReduceMean)) {
    result.value = TrueMean(p, x, axes, keep_dims);
  } else if (node.is(kReduceSum) || node.is(kReduceProd)) {
    result.value = CloneWith(node, {p.Fill(x, set, node.is(kReduceSum) ? 0 : 1).value});
  } else if (node.is(kReduceMax) && x.sign != Sign::kAny) {
    result.value = CloneWith(node, {p.Fill(x, set, 0).value});
  } else {
    result.value = CloneWith(node, {FillWithFirst(p, x, set).value});
  }
  if (IsFloat(node.dtype())) {
    result.sign = std::min(x.sign, Sign::kNotNegative);
    if (node.is(kReduceProd)) result.finite = Finite::kNothing;
  }
  for (int axis = 0; axis < x.value.rank(); ++axis) {
    if ((set & Only(axis)) == 0 || keep_dims) result.axes.push_back((set & Only(axis)) == 0 ? x.axes[axis] : Layout());
  }
  return result;
}

Padded PadCumSum(Padder& p, Value node) {
  const auto axis = static_cast<int>(node.attrs().Int(kAxis));
  // A backend may sum by a product with a triangle of ones, so even padding that comes last must be finite.
  Padded x = p.Tamed(p[node.input(0)]);
  if (node.attrs().Int(kReverse) != 0 || x.axes[axis].size() > 1) x = p.Fill(std::move(x), Only(axis), 0);
  Padded result{CloneWith(node, {x.value}), x.axes, x.finite};
  result.Spill(axis);
  return result;
}

Padded PadTopK(Padder& p, Value node) {
  const int last = node.rank() - 1;
  // Of equal values the first is taken first, so copies of the least one come after all that are true.
  const Padded x = p.Compact(p[node.input(0)], Only(last));
  const Padded filled = p.FillFrom(
      x, Only(last), [&](Value) { return Reduce(kReduceMin, FillWithFirst(p, x, Only(last)).value, {last}); });
  Padded result{CloneWith(node, {filled.value}), x.axes, node.is(kTopK) ? x.finite : Finite::kAll};
  result.axes[last] = p.Plain(node, last);
  result.Spill(last);
  return result;
}

Padded PadSoftmax(Padder& p, Value node) {
  const auto axis = static_cast<int>(node.attrs().Int(kAxis));
  const Padded& x = p[node.input(0)];
  const bool is_along_padding = !x.axes[axis].empty();
  const bool keeps_levels =
      is_along_padding && x.stored && (SizeOf(x.stored->dtype) == 1 || p.outline.dialect == Dialect::kQnnIntegers);
  Value scores = keeps_levels ? HideInLevels(p, x, axis) : Value();
  const bool is_in_levels = !!scores;
  if (!scores && is_along_padding) p.RequireFloats();
  if (!scores && (is_along_padding || x.finite == Finite::kNothing)) scores = HideInBias(p, node.input(0), axis);
  Padded result{CloneWith(node, {scores ? scores : WithMask(p, x, axis)}), x.axes};
  if (node.is(kSoftmax)) {
    result.zeros = Only(axis);
    result.sign = Sign::kNotNegative;
    return result;
  }
  // The logarithm is minus infinity wherever the model or we have hidden a score.
  if (is_along_padding || x.finite != Finite::kAll) result.finite = Finite::kNothing;
  return is_in_levels ? result : p.Tamed(std::move(result));
}

// The norm stays one operator, whose squares cannot overflow. It is given centered values with zeros as padding, scaled
// so that their mean square over the capacity is the true one, and its gamma takes that scale back out.
Padded PadNorm(Padder& p, Value node) {
  const bool is_image = node.is(kInstanceNorm) || node.is(kGroupNorm);
  const Ints axes = is_image ? Ints{1, 2} : node.attrs().List(kAxes);
  const AxisSet set = SetOf(axes);
  Padded x = p.Tamed(p.Compact(p[node.input(0)], is_image ? 0 : set));
  if (is_image && !x.axes[3].empty()) p.Refuse("the size is that of its channels");
  Values inputs{x.value};
  for (size_t i = 1; i < node->inputs.size(); ++i)
    inputs.push_back(p.Tamed(p.Compact(p[node.input(i)], kEveryAxis)).value);
  if ((x.padded_axes() & set) == 0) return {CloneWith(node, std::move(inputs)), x.axes};
  p.RequireFloats();
  x.stored.reset();
  if (!node.is(kRmsNorm)) {
    Value mean = TrueMean(p, x, axes, true);
    inputs[0] = x.value - (node.is(kGroupNorm) ? GroupMeans(mean, node.attrs().Int(kGroup)) : mean);
  }
  inputs[0] = inputs[0] * p.Mask(x, set, {node.dtype()}, FeedKind::kScaledMask);
  inputs[1] = inputs[1] * p.Ratio(x, set, FeedKind::kRootOfRatio);
  return {CloneWith(node, std::move(inputs)), x.axes};
}

}  // namespace hb::padding
