// Operators that read or change only a shape, and those that make a tensor from one.
#include <cmath>

#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"

namespace hb::onnx {
namespace {

Value ShapeOf(Import& op) {
  const Shape& shape = op.RawInput(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto place = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const Ints dims = Part(shape, place(op.Int("start", 0)), place(op.Int("end", rank)));
  return IntTensor(op.graph(), {std::ssize(dims)}, dims, DType::kInt64);
}

Value ReshapeTo(Import& op) {
  Value x = Moved(op);
  Shape shape = op.ConstantInts(1);
  const bool allow_zero = op.Flag("allowzero");
  for (int i = 0; i < std::ssize(shape); ++i) {
    if (shape[i] == 0 && !allow_zero) shape[i] = x.dim(i);
  }
  if (const auto open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    *open = 1;
    Verify({x.dtype(), shape});
    if (Product(shape) != 0) {
      *open = x.count() / Product(shape);
    } else {
      // As in ONNX Runtime, the axes that are not empty decide.
      const auto filled = [](Shape dims) {
        EraseIf(dims, [](int64_t size) { return size == 0; });
        return Product(dims);
      };
      *open = filled(x.shape()) / filled(shape);
    }
  }
  return Reshape(x, std::move(shape));
}

Value Flatten(Import& op) {
  Value x = Moved(op);
  const int64_t given = op.Int("axis", 1), axis = given == x.rank() ? given : NormalizeAxis(given, x.rank());
  return Reshape(x, {Product(x.shape(), 0, axis), Product(x.shape(), axis)});
}

Value Squeeze(Import& op) {
  Value x = Moved(op);
  Ints axes = ListOrInput(op, "axes", 1);
  for (int64_t& axis : axes) {
    axis = NormalizeAxis(axis, x.rank());
    Require(x.shape()[axis] == 1, "axis {} has size {}, not 1", axis, x.shape()[axis]);
  }
  Shape shape;
  for (int i = 0; i < x.rank(); ++i) {
    if (axes.empty() ? x.dim(i) != 1 : !Contains(axes, i)) shape.push_back(x.dim(i));
  }
  return Reshape(x, std::move(shape));
}

Value UnsqueezeAxes(Import& op) {
  Value x = Moved(op);
  Ints axes = ListOrInput(op, "axes", 1);
  Require(axes.size() <= kMaxRank, "{} new axes are too many", axes.size());
  axes = DistinctAxes(axes, x.rank() + static_cast<int>(axes.size()));
  std::sort(axes.begin(), axes.end());
  Shape shape = x.shape();
  for (int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return Reshape(x, std::move(shape));
}

Value Literal(Import& op) {
  if (op.Has("value_int")) return IntTensor(op.graph(), {}, {op.Int("value_int")}, DType::kInt64);
  if (op.Has("value_float")) return Tensor(op.graph(), {DType::kFloat32, {}}, {op.Real("value_float")});
  if (op.Has("value_ints")) {
    const Ints values = op.List("value_ints");
    return IntTensor(op.graph(), {std::ssize(values)}, values, DType::kInt64);
  }
  if (op.Has("value_floats")) {
    const std::vector<float> values = op.Reals("value_floats");
    return Tensor(op.graph(), {DType::kFloat32, {std::ssize(values)}}, {values.begin(), values.end()});
  }
  return op.Tensor("value");
}

Value ConstantOfShape(Import& op) {
  Value fill = op.Has("value") ? Reshape(op.Tensor("value"), {}) : Tensor(op.graph(), {DType::kFloat32, {}}, {0});
  const Shape shape = op.ConstantInts(0);
  Verify({fill.dtype(), shape});
  return BroadcastTo(fill, shape);
}

// How many values a Range has. Integers are subtracted as they are, since float64 rounds them from 2^53 on.
double RangeLength(Import& op) {
  const double delta = op.HasInput(2) ? op.ConstantReal(2) : 1;
  Require(delta != 0, "the step cannot be 0");
  if (IsFloat(op.RawInput(0).dtype())) return std::ceil((op.ConstantReal(1) - op.ConstantReal(0)) / delta);
  const int64_t start = op.ConstantInt(0), limit = op.ConstantInt(1);
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  // The distance may not fit int64, so it is computed unsigned.
  const auto step = static_cast<uint64_t>(op.HasInput(2) ? op.ConstantInt(2) : 1);
  const uint64_t distance = static_cast<uint64_t>(limit) - static_cast<uint64_t>(start);
  const uint64_t count = (delta > 0 ? (distance - 1) / step : (-distance - 1) / -step) + 1;
  return static_cast<double>(count);
}

Value Range(Import& op) {
  op.Ignore("stash_type");  // The values are calculated in float64.
  const DType dtype = op.RawInput(0).dtype(), wide = IsFloat(dtype) ? DType::kFloat64 : DType::kInt64;
  const double count = RangeLength(op);
  Require(count <= INT32_MAX, "{} values are too many", count);
  Value steps = Cast(Arange(op.graph(), static_cast<int64_t>(std::max(count, 0.0))), wide);
  if (op.HasInput(2) && op.ConstantReal(2) != 1) steps = steps * Cast(Reshape(op.Constant(2), {}), wide);
  return Cast(steps + Cast(Reshape(op.Constant(0), {}), wide), dtype);
}

Value EyeLike(Import& op) {
  Value x = op.RawInput(0);
  RequireRank(x, 2);
  Value offset = Ramp(op.graph(), x.dim(1), 1, 2) - Ramp(op.graph(), x.dim(0), 0, 2);
  Value eye = Equal(offset, std::clamp(op.Int("k", 0), -x.dim(0), x.dim(1)));
  return Cast(eye, op.Has("dtype") ? TypeNumbered(op.Int("dtype")) : x.dtype());
}

}  // namespace

Rows ShapeRows() {
  return {
      {"Constant", 1, Literal, {}, "not sparse"},
      {"ConstantOfShape", 9, ConstantOfShape, {0}},
      {"EyeLike", 9, EyeLike},
      {"Flatten", 1, Flatten},
      {"Identity", 1, [](Import& op) { return op.RawInput(0); }},
      {"Range", 11, Range, {0, 1, 2}},
      {"Reshape", 5, ReshapeTo, {1}},
      {"Shape", 1, ShapeOf},
      {"Size", 1, [](Import& op) { return IntTensor(op.graph(), {}, {op.RawInput(0).count()}, DType::kInt64); }},
      {"Squeeze", 1, Squeeze, {1}},
      {"Unsqueeze", 1, UnsqueezeAxes, {1}},
      {"com.microsoft.ExpandDims", 1, UnsqueezeAxes, {1}},
      {"com.microsoft.Range", 1, Range, {0, 1, 2}},
  };
}

}  // namespace hb::onnx
