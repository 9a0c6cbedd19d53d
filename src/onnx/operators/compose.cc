#include "onnx/operators/compose.h"

#include <cmath>
#include <numbers>

namespace hb::onnx {

void RequireRank(Value x, int least, int most) {
  if (x.rank() >= least && x.rank() <= most) return;
  Fail<ShapeMismatch>("an input of shape {} must have rank {}", ToString(x.shape()),
                      least == most ? fmt::to_string(least) : fmt::format("{} to {}", least, most));
}

void RequireShape(Value x, const Shape& shape) {
  if (x.shape() != shape) Fail<ShapeMismatch>("an input has shape {}, not {}", ToString(x.shape()), ToString(shape));
}

Ints Sizes(Ints values, size_t count, int64_t least, std::string_view what) {
  Require(values.size() == count, "{} needs {} values, not {}", what, count, values.size());
  for (int64_t value : values) Require(value >= least && value <= INT32_MAX, "{} cannot be {}", what, value);
  return values;
}

int64_t Steps(int64_t count) {
  if (count > kMaxSteps)
    Refuse(RefusalKind::kTooManyRounds, "it would unroll to {} steps, and the limit is {}", count, kMaxSteps);
  return count;
}

Ints DistinctAxes(Ints axes, int rank) {
  Require(axes.size() <= rank, "{} axes are too many for rank {}", axes.size(), rank);
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, rank);
  for (int64_t axis : axes) Require(std::count(axes.begin(), axes.end(), axis) == 1, "axis {} is named twice", axis);
  return axes;
}

DType TypeNumbered(int64_t onnx_type) {
  const ValueInfo info = ElementInfo(onnx_type);
  if (info.bits) Refuse("it cannot make {}-bit integers", info.bits);
  if (!info.dtype)
    Refuse(RefusalKind::kForeignType, "the type {} is not supported", onnx_type ? info.foreign_type : "undefined");
  return *info.dtype;
}

Value Moved(const Import& op, size_t input) {
  Value x = op.RawInput(input);
  return x.quant() && x.quant()->per_axis() ? PlainIntegers(x) : x;
}

Ints ListOrInput(Import& op, std::string_view name, size_t input) {
  return op.HasInput(input) ? op.ConstantInts(input) : op.List(name, Ints{});
}

Value Folded(Value x) {
  Value constant = x ? AsConstant(x) : x;
  return constant ? constant : x;
}

std::optional<double> KnownNumber(Value x) { return x.count() == 1 ? ScalarOf(Folded(x)) : std::nullopt; }

Value AsFloat(Value x) { return IsFloat(x.dtype()) ? x : Cast(x, DType::kFloat32); }

Value AsExactFloat(Value x) { return IsFloat(x.dtype()) ? x : Cast(x, DType::kFloat64); }

void RequireIndices(Value indices, int64_t size) {
  // This covers the square of the largest placeholder size. Reading more would slow down every new shape.
  constexpr int64_t kMostChecked = 65536;
  if (!indices.is_constant() || indices.count() > kMostChecked) return;
  for (int64_t index : ReadInts(indices)) {
    Require(index >= -size && index < size, "index {} is out of range for size {}", index, size);
  }
}

Value LookUp(Value table, Value indices, int axis) {
  RequireIndices(indices, table.dim(axis));
  return Gather(table, indices, axis);
}

Value Along(Value x, int axis, int rank) {
  return Reshape(x, With(Shape(rank, 1), NormalizeAxis(axis, rank), x.count()));
}

Value Ramp(Graph& graph, int64_t count, int axis, int rank) { return Along(Arange(graph, count), axis, rank); }

Value Stretch(Value x, const Shape& shape) {
  x = BroadcastTo(x, shape);
  RequireShape(x, shape);
  return x;
}

Value Take(Value x, int axis, int64_t index) {
  axis = NormalizeAxis(axis, x.rank());
  return Reshape(Slice(x, axis, index, index + 1), Join(Part(x.shape(), 0, axis), Part(x.shape(), axis + 1)));
}

Value Stack(Values parts, int axis) {
  for (Value& part : parts) part = Unsqueeze(part, axis);
  return Concat(std::move(parts), axis);
}

Value Reverse(Value x, int axis) {
  return x.dim(axis) < 2 && MaySimplify(x) ? x : Slice(x, axis, x.dim(axis) - 1, -1, -1);
}

Value Dilate(Value x, int axis, int64_t step) {
  const int64_t size = x.dim(axis);
  if (step == 1 || size == 0 || (size == 1 && MaySimplify(x))) return x;
  Value spread =
      PadAxis(Reshape(x, {Product(x.shape(), 0, axis + 1), 1, Product(x.shape(), axis + 1)}), 1, 0, step - 1);
  return Slice(Reshape(spread, With(x.shape(), axis, size * step)), axis, 0, (size - 1) * step + 1);
}

Value Plus(Value a, Value b) { return a && b ? a + b : a ? a : b; }

Value NumpyMatMul(Value a, Value b) {
  Require(a.rank() > 0 && b.rank() > 0, "a matrix product cannot take a scalar");
  Value y = MatMul(a.rank() == 1 ? Unsqueeze(a, 0) : a, b.rank() == 1 ? Unsqueeze(b, 1) : b);
  Shape shape = y.shape();
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return Reshape(y, std::move(shape));
}

Value Project(Value x, Value weights, Value bias, bool transpose_x, bool transpose_weights) {
  const int64_t columns = weights.dim(transpose_weights ? -2 : -1);
  if (!bias || bias.rank() == 0 || bias.count() != columns || bias.dim(-1) != columns) {
    return Plus(MatMul(x, weights, transpose_x, transpose_weights), bias);
  }
  return Make(Op::kMatMul, {x, weights, Reshape(bias, {columns})},
              {{AttrKey::kTransposeA, transpose_x}, {AttrKey::kTransposeB, transpose_weights}});
}

Value WriteAlong(Value cache, Value update, Value places, int axis) {
  RequireShape(update, With(cache.shape(), axis, update.dim(axis)));
  const int64_t batch = cache.dim(0), lines = Product(cache.shape(), 1, axis), size = cache.dim(axis);
  const int64_t width = Product(cache.shape(), axis + 1), count = batch * lines * update.dim(axis);
  Value rows = Reshape(Arange(cache.graph(), batch * lines) * size, {batch, lines, 1}) + Unsqueeze(places, 1);
  Value written =
      Make(Op::kScatterNd,
           {Reshape(cache, {batch * lines * size, width}), Reshape(rows, {count, 1}), Reshape(update, {count, width})},
           {{AttrKey::kReduction, int{kReplace}}});
  return Reshape(written, cache.shape());
}

Value Normalize(Op op, Value x, Value gamma, Value beta, int first_axis, double epsilon) {
  const Shape shape = Part(x.shape(), first_axis);
  const auto fits = [&](Value v) { return !v || Product(PadRank(v.shape(), x.rank()), 0, first_axis) == 1; };
  if (!fits(gamma) || !fits(beta)) {
    Value y = Normalize(op, x, {}, {}, first_axis, epsilon);
    y = Plus(gamma ? y * gamma : y, beta);
    RequireShape(y, x.shape());
    return y;
  }
  const auto full = [&](Value v, double fallback) {
    if (!v) return Full(x.graph(), {x.dtype(), shape}, fallback);
    return Stretch(Reshape(v, Part(PadRank(v.shape(), x.rank()), first_axis)), shape);
  };
  Values inputs{x, full(gamma, 1)};
  if (beta || op == Op::kLayerNorm) inputs.push_back(full(beta, 0));
  return Make(op, std::move(inputs), {{AttrKey::kAxes, Iota(first_axis, x.rank())}, {AttrKey::kEpsilon, epsilon}});
}

Value Length(Value x, const Ints& axes, Op reduction) {
  // The squares could overflow, so x is first divided by its largest magnitude. Any divisor gives the same result, and
  // the bounds keep it a normal number in fp16.
  Value unit = Clip(Reduce(Op::kReduceMax, Abs(x), axes), 0x1p-13, 0x1p13);
  x = x / unit;
  return Sqrt(Reduce(reduction, x * x, axes)) * unit;
}

Value Log1p(Value x) {
  Value sum = x + 1;
  if (x.dtype() != DType::kFloat64) return Select(Less(Abs(x), 0.02), x * (x * (x * (1.0 / 3) - 0.5) + 1), Log(sum));
  // That series is too short for float64. Here the factor x / (sum - 1) makes up for the rounding of the sum.
  return Select(Equal(sum, 1), x, Log(sum) * Select(Less(x, 1), x / (sum - 1), 1));
}

Value TanhGelu(Value x) {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  // The cube could overflow fp16, so x is clipped to bounds beyond which the sigmoid is flat.
  Value near = Clip(x, -16, 16);
  return x * Sigmoid(near * (near * near * (2 * kSlope * 0.044715) + 2 * kSlope));
}

}  // namespace hb::onnx
