// Reductions, running totals, rankings and softmax.
#include <cmath>

#include "ir/formulas.h"
#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"

namespace hb::onnx {
namespace {

using enum AttrKey;

Value Sum(Value x, const Ints& axes) { return Reduce(Op::kReduceSum, x, axes); }
Value SumOfMagnitudes(Value x, const Ints& axes) { return Sum(Abs(x), axes); }
Value SumOfSquares(Value x, const Ints& axes) { return Sum(x * x, axes); }
Value RootOfSquares(Value x, const Ints& axes) {
  return IsFloat(x.dtype()) ? Length(x, axes) : Sqrt(SumOfSquares(AsExactFloat(x), axes));
}

// The sum may overflow half floats where its logarithm cannot. Any unit gives the same result.
Value LogSum(Value x, const Ints& axes) {
  if (!IsFloat(x.dtype())) return Log(AsExactFloat(Sum(x, axes)));
  Value unit = Clip(Reduce(Op::kReduceMax, Abs(x), axes), 1, 0x1p13);
  return Log(Sum(x / unit, axes)) + Log(unit);
}

Value LogOfExponentials(Value x, const Ints& axes) { return LogSumExp(AsExactFloat(x), axes); }

Ints AxesToReduce(Import& op) {
  const bool empty_means_none = op.Flag("noop_with_empty_axes");
  const int rank = op.RawInput(0).rank();
  Ints axes = ListOrInput(op, "axes", 1);
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, rank);
  return axes.empty() && !empty_means_none ? Iota(0, rank) : axes;
}

template <Op kOp>
Value PlainReduction(Import& op) {
  return Reduce(kOp, op.Input(0), AxesToReduce(op), op.Flag("keepdims", true));
}

template <Value (*kFunction)(Value, const Ints&)>
Value Composed(Import& op) {
  const Ints axes = AxesToReduce(op);
  Value y = Cast(kFunction(op.Input(0), axes), op.RawInput(0).dtype());
  if (op.Flag("keepdims", true)) return y;
  Shape shape;
  for (int i = 0; i < y.rank(); ++i) {
    if (!Contains(axes, i)) shape.push_back(y.dim(i));
  }
  return Reshape(y, std::move(shape));
}

template <Op kOp>
Value ArgExtreme(Import& op) {
  Value x = op.Input(0);
  const int axis = NormalizeAxis(op.Int("axis", 0), x.rank());
  const bool last = op.Flag("select_last_index");
  // An empty axis has no extreme, but if another axis is empty too then none is asked for.
  if (x.dim(axis) == 0 && Product(With(x.shape(), axis, 1)) == 0) x = Reshape(x, With(x.shape(), axis, 1));
  Value place = Make(kOp, {last ? Reverse(x, axis) : x}, {{kAxis, axis}, {kKeepDims, op.Flag("keepdims", true)}});
  return Cast(last ? (x.dim(axis) - 1) - place : place, DType::kInt64);
}

Value CumSum(Import& op) {
  const int axis = NormalizeAxis(op.ConstantInt(1), op.RawInput(0).rank());
  return Make(Op::kCumSum, {op.Input(0)},
              {{kAxis, axis}, {kExclusive, op.Flag("exclusive")}, {kReverse, op.Flag("reverse")}});
}

// A prefix product in log2(n) rounds, each of which doubles the number of factors in every element.
Value CumProd(Import& op) {
  Value x = op.Input(0);
  const int axis = NormalizeAxis(op.ConstantInt(1), x.rank()), direction = op.Flag("reverse") ? -1 : 1;
  const auto shifted = [&](int64_t by) { return PadAxis(x, axis, by * direction, -by * direction, 1); };
  if (op.Flag("exclusive") && x.count() > 0) x = shifted(1);
  for (int64_t by = 1; by < x.dim(axis); by *= 2) x = x * shifted(by);
  return x;
}

Values TopK(Import& op) {
  op.Ignore("sorted");  // The result is always sorted.
  const int axis = NormalizeAxis(op.Int("axis", -1), op.RawInput(0).rank());
  const Attrs attrs{{kK, op.HasInput(1) ? op.ConstantInt(1) : op.Int("k")}};
  const bool largest = op.Flag("largest", true);
  Value x = MoveAxis(op.Input(0), axis, -1), mirror;
  // The primitive finds only the largest values. For the smallest, it is given mirror - x, which reverses the order and
  // cannot overflow.
  if (!largest) mirror = IsSigned(x.dtype()) ? Scalar(x, IsFloat(x.dtype()) ? 0 : -1) : Reduce(Op::kReduceMax, x, {-1});
  if (mirror) x = mirror - x;
  Value values = Make(Op::kTopK, {x}, attrs), places = Make(Op::kTopKIndices, {x}, attrs);
  return {MoveAxis(mirror ? mirror - values : values, -1, axis), Cast(MoveAxis(places, -1, axis), DType::kInt64)};
}

Value Hardmax(Value x, int axis) {
  if (x.count() == 0) return x;
  Value place = Make(Op::kArgMax, {x}, {{kAxis, axis}, {kKeepDims, true}});
  return Cast(Equal(place, Ramp(x.graph(), x.dim(axis), axis, x.rank())), x.dtype());
}

Value LogSoftmax(Value x, int axis) { return Make(Op::kLogSoftmax, {x}, {{kAxis, axis}}); }

// Before opset 13, all the axes from `axis` on count as one.
template <Value (*kFunction)(Value, int)>
Value OverAxis(Import& op) {
  Value x = op.Input(0);
  const int axis = NormalizeAxis(op.Int("axis", op.version() < 13 ? 1 : -1), x.rank());
  if (op.version() >= 13) return kFunction(x, axis);
  return Reshape(kFunction(Reshape(x, Join(Part(x.shape(), 0, axis), {Product(x.shape(), axis)})), axis), x.shape());
}

}  // namespace

Rows ReductionRows() {
  using enum Op;
  return {
      {"ArgMax", 1, ArgExtreme<kArgMax>},
      {"ArgMin", 1, ArgExtreme<kArgMin>},
      {"CumProd", 26, CumProd, {1}},
      {"CumSum", 11, CumSum, {1}},
      {"Hardmax", 1, OverAxis<Hardmax>},
      {"LogSoftmax", 1, OverAxis<LogSoftmax>},
      {"ReduceL1", 1, Composed<SumOfMagnitudes>, {1}},
      {"ReduceL2", 1, Composed<RootOfSquares>, {1}},
      {"ReduceLogSum", 1, Composed<LogSum>, {1}},
      {"ReduceLogSumExp", 1, Composed<LogOfExponentials>, {1}},
      {"ReduceMax", 1, PlainReduction<kReduceMax>, {1}},
      {"ReduceMean", 1, PlainReduction<kReduceMean>, {1}},
      {"ReduceMin", 1, PlainReduction<kReduceMin>, {1}},
      {"ReduceProd", 1, PlainReduction<kReduceProd>, {1}},
      {"ReduceSum", 1, PlainReduction<kReduceSum>, {1}},
      {"ReduceSumSquare", 1, Composed<SumOfSquares>, {1}},
      {"Softmax", 1, OverAxis<Softmax>},
      {"TopK", 1, TopK, {1}},
  };
}

}  // namespace hb::onnx
