#include "ir/expand.h"

#include <cmath>
#include <numbers>

#include "ir/ops.h"
#include "ir/reference.h"
#include "ir/sampling.h"

namespace hb::expand {
namespace {

using enum AttrKey;

// Counts negative indices from the end of an axis of `size`.
Value Wrapped(Value indices, Operand size) { return Select(Less(indices, 0), indices + size, indices); }

// 0, stride, 2 * stride, ... along `axis` of a tensor of `rank`.
Value Ramp(Graph& graph, int64_t count, int64_t stride, int axis, int rank) {
  return Reshape(Arange(graph, count) * stride, With(Shape(rank, 1), axis, count));
}

Value ResizeAxis(Value x, int axis, int64_t size, const Attrs& attrs) {
  const int64_t from = x.dim(axis);
  if (from == size) return x;
  Ints below(size), above(size);
  std::vector<double> weights(size);
  for (int64_t i = 0; i < size; ++i) {
    const double ratio = static_cast<double>(from) / size;
    double place = attrs.Int(kHalfPixel) ? (i + 0.5) * ratio - 0.5 : i * ratio;
    if (attrs.Int(kAlignCorners)) place = size > 1 ? i * (from - 1.0) / (size - 1) : 0;
    place = std::clamp(place, 0.0, from - 1.0);
    below[i] = static_cast<int64_t>(place);
    above[i] = std::min(below[i] + 1, from - 1);
    weights[i] = place - below[i];
  }
  Value weight = Tensor(x.graph(), {x.dtype(), With(Shape(4, 1), axis, size)}, weights);
  return Gather(x, below, axis) * (1 - weight) + Gather(x, above, axis) * weight;
}

}  // namespace

Value Abs(Value node) { return Max(node.input(0), 0 - node.input(0)); }
Value Neg(Value node) { return node.input(0) * -1; }
Value Rsqrt(Value node) { return 1 / Sqrt(node.input(0)); }
Value Relu(Value node) { return Max(node.input(0), 0); }
Value IsNan(Value node) { return NotEqual(node.input(0), node.input(0)); }
Value Gelu(Value node) { return node.input(0) * (hb::Erf(node.input(0) / std::numbers::sqrt2) + 1) * 0.5; }
Value HardSwish(Value node) { return node.input(0) * hb::Clip(node.input(0) * (1.0 / 6) + 0.5, 0, 1); }
Value Softplus(Value node) { return Max(node.input(0), 0) + Log(Exp(-hb::Abs(node.input(0))) + 1); }
Value Prelu(Value node) { return Max(node.input(0), 0) + Min(node.input(0), 0) * node.input(1); }

Value Sign(Value node) {
  Value x = node.input(0);
  return Cast(Greater(x, 0), x.dtype()) - Cast(Less(x, 0), x.dtype());
}

Value Asin(Value node) {
  Value x = node.input(0);
  return Make(Op::kAtan, {x / (Sqrt((1 - x) * (1 + x)) + 1)}) * 2;
}

// An approximation by tanh. Its error is below 4e-4, which is the precision of fp16, in which the backends that need it
// compute.
Value Erf(Value node) {
  Value x = hb::Clip(node.input(0), -4, 4);
  return Tanh(x * (x * x * (22 * std::numbers::inv_sqrtpi / 123) + 2 * std::numbers::inv_sqrtpi));
}

Value Elu(Value node) {
  Value x = node.input(0);
  return Max(x, 0) + (Exp(Min(x, 0)) - 1) * node.attrs().Real(kAlpha);
}

Value Clip(Value node) { return Min(Max(node.input(0), node.attrs().Real(kMinValue)), node.attrs().Real(kMaxValue)); }

Value Fmod(Value node) {
  Value a = node.input(0), b = node.input(1), quotient = a / b;
  return a - b * (IsFloat(a.dtype()) ? Floor(hb::Abs(quotient)) * hb::Sign(quotient) : quotient);
}

Value MinOrMax(Value node) {
  Value a = node.input(0), b = node.input(1);
  return Select(node.is(Op::kMin) ? Less(a, b) : Greater(a, b), a, b);
}

Value Pad(Value node) {
  Value x = node.input(0);
  const auto scheme = static_cast<PadScheme>(node.attrs().Int(kScheme));
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = node.attrs().List(kPadAmount)[2 * axis], after = node.dim(axis) - x.dim(axis) - before;
    if (scheme == kPadConstant) {
      const auto fill = [&](int64_t size) {
        return Full(x.graph(), {x.dtype(), With(x.shape(), axis, size)}, node.attrs().Real(kPadValue));
      };
      x = Concat({fill(before), x, fill(after)}, axis);
    } else {
      Ints sources = Iota(-before, x.dim(axis) + after);
      for (int64_t& source : sources) source = PaddedSource(source, x.dim(axis), scheme);
      x = Gather(x, sources, axis);
    }
  }
  return x;
}

Value GatherElements(Value node) {
  Value x = node.input(0);
  const int along = static_cast<int>(node.attrs().Int(kAxis));
  const Ints strides = StridesOf(x.shape());
  Value rest = IntTensor(x.graph(), {}, {0});
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != along) rest = rest + Ramp(x.graph(), node.dim(axis), strides[axis], axis, x.rank());
  }
  Value places = Wrapped(Cast(node.input(1), DType::kInt32), x.dim(along)) * strides[along] + rest;
  return Reshape(Gather(Reshape(x, {x.count()}), Reshape(places, {node.count()}), 0), node.shape());
}

Value GatherNd(Value node) {
  Value x = node.input(0);
  const int64_t batch_rank = node.attrs().Int(kBatchDims), depth = node.input(1).dim(-1);
  const int64_t batch = Product(x.shape(), 0, batch_rank), length = Product(x.shape(), batch_rank + depth);
  const int64_t picks = node.input(1).count() / depth;
  Value indices = Reshape(Cast(node.input(1), DType::kInt32), {batch, picks / batch, depth});
  Value row = Ramp(x.graph(), batch, 1, 0, 3);
  for (int64_t d = 0; d < depth; ++d) {
    const int64_t size = x.shape()[batch_rank + d];
    row = row * size + Wrapped(Slice(indices, 2, d, d + 1), size);
  }
  return Reshape(Gather(Reshape(x, {x.count() / length, length}), Reshape(row, {picks}), 0), node.shape());
}

Value SpaceToDepth(Value node) {
  const Ints& block = node.attrs().List(kBlockSize);
  Value x = Reshape(node.input(0), {node.dim(0) * node.dim(1), block[0], node.dim(2), block[1], node.input(0).dim(3)});
  const bool depth_last = node.attrs().Int(kMode) == kDepthColumnRow;
  return Reshape(Transpose(x, depth_last ? Ints{0, 2, 1, 3, 4} : Ints{0, 2, 4, 1, 3}), node.shape());
}

Value DepthToSpace(Value node) {
  const Ints& block = node.attrs().List(kBlockSize);
  const int64_t rows = node.dim(0) * node.input(0).dim(1), width = node.input(0).dim(2), channels = node.dim(3);
  Value x = node.attrs().Int(kMode) == kDepthColumnRow
                ? Transpose(Reshape(node.input(0), {rows, width, block[0], block[1], channels}), {0, 2, 1, 3, 4})
                : Transpose(Reshape(node.input(0), {rows, width, channels, block[0], block[1]}), {0, 3, 1, 4, 2});
  return Reshape(x, node.shape());
}

Value LogSoftmax(Value node) {
  const Ints axis{node.attrs().Int(kAxis)};
  Value x = node.input(0) - Reduce(Op::kReduceMax, node.input(0), axis);
  return x - Log(Reduce(Op::kReduceSum, Exp(x), axis));
}

Value Norm(Value node) {
  const Ints axes = node.is(Op::kInstanceNorm) ? Ints{1, 2} : node.attrs().List(kAxes);
  Value x = node.input(0);
  if (!node.is(Op::kRmsNorm)) x = x - Reduce(Op::kReduceMean, x, axes);
  x = x * Make(Op::kRsqrt, {Reduce(Op::kReduceMean, x * x, axes) + node.attrs().Real(kEpsilon)}) * node.input(1);
  return node.input(2) ? x + node.input(2) : x;
}

// The means are taken for each channel first and then across each group, so that the image never has to be transposed.
Value GroupNorm(Value node) {
  const int64_t batch = node.dim(0), channels = node.dim(3), groups = node.attrs().Int(kGroup);
  const auto mean = [&](Value image) {
    Value means = Reshape(Reduce(Op::kReduceMean, image, {1, 2}), {batch, groups, channels / groups});
    return Reshape(BroadcastTo(Reduce(Op::kReduceMean, means, {2}), means.shape()), {batch, 1, 1, channels});
  };
  Value x = node.input(0) - mean(node.input(0));
  return x * (Make(Op::kRsqrt, {mean(x * x) + node.attrs().Real(kEpsilon)}) * node.input(1)) + node.input(2);
}

// The textbook decomposition inserts zeros between the pixels and wastes time multiplying them. Here one convolution
// computes each phase of the stride as channels of its own, and DepthToSpace interleaves the phases.
Value TransposeConv(Value node) {
  const Ints &stride = node.attrs().List(kStride), &pads = node.attrs().List(kPadAmount);
  const int64_t groups = node.attrs().Int(kGroup), outputs = node.dim(3), phases = Product(stride);
  Value x = node.input(0), filter = node.input(1);
  const int64_t rows = CeilDiv(filter.dim(0), stride[0]), columns = CeilDiv(filter.dim(1), stride[1]);
  const int64_t depth = filter.dim(2), per_group = outputs / groups;
  filter = hb::Pad(filter, {0, rows * stride[0] - filter.dim(0), 0, columns * stride[1] - filter.dim(1), 0, 0, 0, 0});
  filter = Reshape(filter, {rows, stride[0], columns, stride[1], depth, outputs});
  filter = Slice(Slice(filter, 0, rows - 1, -1, -1), 2, columns - 1, -1, -1);
  filter = Reshape(Transpose(filter, {0, 2, 4, 5, 1, 3}), {rows, columns, depth, groups * per_group * phases});
  Value y = Make(Op::kConv, {x, filter},
                 {{kStride, Ints{1, 1}},
                  {kPadAmount, Ints{rows - 1, rows - 1, columns - 1, columns - 1}},
                  {kDilation, Ints{1, 1}},
                  {kGroup, groups}});
  if (phases > 1) y = Make(Op::kDepthToSpace, {y}, {{kBlockSize, stride}, {kMode, int{kColumnRowDepth}}});
  y = hb::Pad(y, {0, 0, 0, std::max<int64_t>(node.dim(1) + pads[0] - y.dim(1), 0), 0,
                  std::max<int64_t>(node.dim(2) + pads[2] - y.dim(2), 0), 0, 0});
  y = Slice(y, {0, y.dim(0), 1, pads[0], pads[0] + node.dim(1), 1, pads[2], pads[2] + node.dim(2), 1, 0, outputs, 1});
  return node.input(2) ? y + node.input(2) : y;
}

Value ResizeBilinear(Value node) {
  return ResizeAxis(ResizeAxis(node.input(0), 2, node.dim(2), node.attrs()), 1, node.dim(1), node.attrs());
}

Value ResizeNearest(Value node) {
  Value x = node.input(0);
  for (const int axis : {2, 1}) {
    const int64_t from = x.dim(axis), to = node.dim(axis);
    Ints sources = Iota(0, to);
    for (int64_t& i : sources) {
      i = node.attrs().Int(kAlignCorners) && to > 1 ? (2 * i * (from - 1) + to - 1) / (2 * (to - 1))
                                                    : (2 * i + node.attrs().Int(kHalfPixel)) * from / (2 * to);
    }
    x = Gather(x, sources, axis);
  }
  return x;
}

// The channels are made the columns of an image, so that an average pool slides over them.
Value GridSample(Value node) {
  const Attrs& attrs = node.attrs();
  const auto mode = attrs.Int(kMode) == kSampleNearest ? sampling::kBlendNearest : sampling::kBlendLinear;
  const auto padding = static_cast<SamplePadding>(attrs.Int(kPaddingMode));
  return Reshape(sampling::AtGrid(node.input(0), node.input(1), mode, padding, attrs.Int(kAlignCorners)), node.shape());
}

Value Lrn(Value node) {
  const Attrs& attrs = node.attrs();
  const int64_t radius = attrs.Int(kRadius), size = 2 * radius + 1;
  Value x = node.input(0), rows = Reshape(x, {1, x.count() / x.dim(3), x.dim(3), 1});
  Value mean = Make(Op::kAvgPool, {rows * rows},
                    {{kFilterSize, Ints{1, size}},
                     {kStride, Ints{1, 1}},
                     {kPadAmount, Ints{0, 0, radius, radius}},
                     {kCountPad, true}});
  return x * Pow(Reshape(mean, x.shape()) * (attrs.Real(kAlpha) * size) + attrs.Real(kBias), -attrs.Real(kBeta));
}

Value BlockMatMul(Value node) {
  Value x = node.input(0), packed = node.input(1);
  const int64_t bits = node.attrs().Int(kBits), k = x.dim(-1), n = packed.dim(0), blocks = packed.dim(1);
  Value shifts = Cast(Arange(x.graph(), 8 / bits) * bits, DType::kUInt8);
  Value stored = Binary(Op::kBitAnd, Binary(Op::kShiftRight, Unsqueeze(packed, -1), shifts), (1 << bits) - 1);
  stored = Reshape(Cast(stored, x.dtype()), {n, blocks, node.attrs().Int(kBlockSize)});
  Value weights = (stored - Unsqueeze(node.input(3), -1)) * Unsqueeze(node.input(2), -1);
  weights = Transpose(Slice(Reshape(weights, {n, weights.count() / n}), 1, 0, k), {1, 0});
  Value y = Reshape(MatMul(x.rank() == 1 ? Unsqueeze(x, 0) : x, weights), node.shape());
  return node.input(4) ? y + node.input(4) : y;
}

}  // namespace hb::expand
