#include "ir/ops.h"

#include <cmath>

#include "base/error.h"

namespace hb {
namespace {

using enum AttrKey;

Ints WholeRanges(const Shape& shape) {
  Ints ranges;
  ranges.reserve(3 * shape.size());
  for (int64_t dim : shape) ranges.insert(ranges.end(), {0, dim, 1});
  return ranges;
}

Values Resolve(Operand a, Operand b) {
  return {a.value ? a.value : Scalar(b.value, a.number), b.value ? b.value : Scalar(a.value, b.number)};
}

}  // namespace

Value Reshape(Value x, Shape shape) {
  if (x.shape() == shape && MaySimplify(x)) return x;
  if (x.is(Op::kReshape) && x.quant() == x.input(0).quant()) return Reshape(x.input(0), std::move(shape));
  return Make(Op::kReshape, {x}, {{kShape, std::move(shape)}});
}

Value Unsqueeze(Value x, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + NormalizeAxis(axis, x.rank() + 1), 1);
  return Reshape(x, std::move(shape));
}

Value Transpose(Value x, Ints perm) {
  if (perm.size() == x.rank() && perm == Iota(0, x.rank())) return x;
  return Make(Op::kTranspose, {x}, {{kPerm, std::move(perm)}});
}

Value MoveAxis(Value x, int from, int to) {
  Ints perm = Iota(0, x.rank());
  from = NormalizeAxis(from, x.rank());
  perm.erase(perm.begin() + from);
  perm.insert(perm.begin() + NormalizeAxis(to, x.rank()), from);
  return Transpose(x, std::move(perm));
}

Value Slice(Value x, Ints ranges) {
  if (ranges == WholeRanges(x.shape()) && MaySimplify(x)) return x;
  return Make(Op::kSlice, {x}, {{kRanges, std::move(ranges)}});
}

Value Slice(Value x, int axis, int64_t begin, int64_t end, int64_t step) {
  Ints ranges = WholeRanges(x.shape());
  const int at = 3 * NormalizeAxis(axis, x.rank());
  std::tie(ranges[at], ranges[at + 1], ranges[at + 2]) = std::tuple(begin, end, step);
  return Slice(x, std::move(ranges));
}

Value Concat(Values parts, int axis) {
  if (parts.size() == 1) return parts[0];
  axis = NormalizeAxis(axis, parts.empty() ? 0 : parts[0].rank());
  return Make(Op::kConcat, std::move(parts), {{kAxis, axis}});
}

Value Tile(Value x, Ints multiples) {
  if (multiples == Ints(x.rank(), 1) && MaySimplify(x)) return x;
  return Make(Op::kTile, {x}, {{kMultiples, std::move(multiples)}});
}

Value BroadcastTo(Value x, const Shape& shape) {
  Ints multiples = Broadcast(x.shape(), shape);
  x = Reshape(x, PadRank(x.shape(), static_cast<int>(multiples.size())));
  for (int i = 0; i < x.rank(); ++i) multiples[i] = x.dim(i) == 1 ? multiples[i] : 1;
  return Tile(x, std::move(multiples));
}

Value Pad(Value x, const Ints& pads, PadScheme scheme, double value) {
  if (pads.size() != 2 * x.rank()) Fail<ShapeMismatch>("{} amounts cannot pad rank {}", pads.size(), x.rank());
  Ints added, ranges;
  for (int i = 0; i < x.rank(); ++i) {
    // A negative amount may crop more than the whole axis. The excess then comes off the padding at the other end.
    const auto left = [&](int64_t own, int64_t other) { return own + std::min<int64_t>(x.dim(i) + other, 0); };
    int64_t before = pads[2 * i], after = pads[2 * i + 1];
    if (after > 0) after = left(after, before);
    if (before > 0) before = left(before, after);
    added.insert(added.end(), {std::max<int64_t>(before, 0), std::max<int64_t>(after, 0)});
    ranges.insert(ranges.end(), {-std::min<int64_t>(before, 0), x.dim(i) + std::min<int64_t>(after, 0), 1});
  }
  x = Slice(x, std::move(ranges));
  if (added == Ints(added.size(), 0) && MaySimplify(x)) return x;
  return Make(Op::kPad, {x}, {{kPadAmount, added}, {kScheme, int{scheme}}, {kPadValue, value}});
}

Value PadAxis(Value x, int axis, int64_t before, int64_t after, double value) {
  const int at = 2 * NormalizeAxis(axis, x.rank());
  return Pad(x, With(With(Ints(2 * x.rank(), 0), at, before), at + 1, after), kPadConstant, value);
}

Value Gather(Value x, Value indices, int axis) {
  return Make(Op::kGather, {x, indices}, {{kAxis, NormalizeAxis(axis, x.rank())}});
}

Value Gather(Value x, const Ints& indices, int axis) {
  if (std::ssize(indices) == x.dim(axis) && indices == Iota(0, x.dim(axis)) && MaySimplify(x)) return x;
  return Gather(x, IntTensor(x.graph(), {std::ssize(indices)}, indices), axis);
}

Value Reduce(Op op, Value x, Ints axes, bool keep_dims) {
  if (axes.empty()) return x;
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, x.rank());
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return Make(op, {x}, {{kAxes, std::move(axes)}, {kKeepDims, keep_dims}});
}

Value Softmax(Value x, int axis) { return Make(Op::kSoftmax, {x}, {{kAxis, NormalizeAxis(axis, x.rank())}}); }

Value MatMul(Value a, Value b, bool transpose_a, bool transpose_b) {
  return Make(Op::kMatMul, {a, b}, {{kTransposeA, transpose_a}, {kTransposeB, transpose_b}});
}

Value Cast(Value x, DType dtype) { return x.dtype() == dtype ? x : Make(Op::kCast, {x}, {}, Element{dtype}); }
Value Quantize(Value x, Element element) { return Make(Op::kQuantize, {x}, {}, std::move(element)); }
Value Dequantize(Value x, DType dtype) { return Make(Op::kDequantize, {x}, {}, Element{dtype}); }
Value Requantize(Value x, Element element) { return Make(Op::kConvert, {x}, {}, std::move(element)); }

Value Clip(Value x, double low, double high) {
  const bool open_below = low == -INFINITY, open_above = high == INFINITY;
  if (open_above && low == 0) return Relu(x);
  if (open_below) return open_above ? x : Min(x, high);
  if (open_above) return Max(x, low);
  // QNN carries the bounds as float32, which cannot hold those of an integer or a float64.
  if (!IsFloat(x.dtype()) || x.dtype() == DType::kFloat64 || low >= high) return Min(Max(x, low), high);
  return Make(Op::kClip, {x}, {{kMinValue, low}, {kMaxValue, high}});
}

Value Binary(Op op, Operand a, Operand b) { return Make(op, Resolve(a, b)); }

Value Select(Value condition, Operand a, Operand b) {
  const Values sides = Resolve(a, b);
  return Make(Op::kSelect, {condition, sides[0], sides[1]});
}

}  // namespace hb
