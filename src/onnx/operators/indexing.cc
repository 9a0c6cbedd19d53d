// Operators that read or write at indices that another tensor gives.
#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"

namespace hb::onnx {
namespace {

using enum AttrKey;

int Axis(Import& op, int64_t fallback) { return NormalizeAxis(op.Int("axis", fallback), op.RawInput(0).rank()); }
int ReductionOf(Import& op) { return op.Choice("reduction", {"none", "add", "mul", "max", "min"}); }

Value GatherAlong(Import& op) {
  Value x = Moved(op), indices = op.Input(1);
  const int axis = Axis(op, 0);
  if (!indices.is_constant() || indices.count() != 1 || (indices.rank() > 0 && !MaySimplify(x)))
    return LookUp(x, indices, axis);
  const int64_t given = ReadInts(indices)[0], size = x.dim(axis), index = given < 0 ? given + size : given;
  Require(index >= 0 && index < size, "index {} is out of range for size {}", given, size);
  return Reshape(Slice(x, axis, index, index + 1),
                 Join(Join(Part(x.shape(), 0, axis), indices.shape()), Part(x.shape(), axis + 1)));
}

Value GatherElements(Import& op) {
  RequireIndices(op.Input(1), op.RawInput(0).dim(Axis(op, 0)));
  return Make(Op::kGatherElements, {Moved(op), op.Input(1)}, {{kAxis, Axis(op, 0)}});
}

Value GatherNd(Import& op) {
  return Make(Op::kGatherNd, {Moved(op), op.Input(1)}, {{kBatchDims, op.Int("batch_dims", 0)}});
}

Value ScatterElements(Import& op) {
  RequireIndices(op.Input(1), op.RawInput(0).dim(Axis(op, 0)));
  return Make(Op::kScatterElements, op.Inputs(), {{kAxis, Axis(op, 0)}, {kReduction, ReductionOf(op)}});
}

Value ScatterNd(Import& op) { return Make(Op::kScatterNd, op.Inputs(), {{kReduction, ReductionOf(op)}}); }

Value TensorScatter(Import& op) {
  Value cache = op.Input(0), update = op.Input(1);
  const int axis = Axis(op, -2);
  Require(axis > 0 && update.dim(axis) <= cache.dim(axis), "the update does not fit along axis {}", axis);
  Value places = Ramp(op.graph(), update.dim(axis), 1, 2);
  if (op.HasInput(2)) places = places + Reshape(Cast(op.Input(2), DType::kInt32), {cache.dim(0), 1});
  if (op.Choice("mode", {"linear", "circular"})) places = Binary(Op::kFmod, places, cache.dim(axis));
  return WriteAlong(cache, update, places, axis);
}

Value OneHot(Import& op) {
  const int64_t depth = Size(op.ConstantInt(1), 0, "depth");
  Value indices = Cast(op.Input(0), DType::kInt64), values = Reshape(op.Input(2), {2});
  const int axis = NormalizeAxis(op.Int("axis", -1), indices.rank() + 1);
  indices = Unsqueeze(Select(Less(indices, 0), indices + depth, indices), axis);
  Value hot = Equal(indices, Cast(Ramp(op.graph(), depth, axis, indices.rank()), DType::kInt64));
  return Select(hot, Take(values, 0, 1), Take(values, 0, 0));
}

Value Trilu(Import& op) {
  Value x = op.Input(0);
  RequireRank(x, 2, kMaxRank);
  Value offset = Cast(Ramp(op.graph(), x.dim(-1), 1, 2) - Ramp(op.graph(), x.dim(-2), 0, 2), DType::kInt64);
  Value k = op.HasInput(1) ? Reshape(op.Input(1), {}) : Scalar(offset, 0);
  return Select(op.Flag("upper", true) ? GreaterEqual(offset, k) : LessEqual(offset, k), x, 0);
}

Value Compress(Import& op) {
  const int axis = op.Has("axis") ? Axis(op, 0) : 0;
  Value x = op.Has("axis") ? Moved(op) : Reshape(Moved(op), {op.RawInput(0).count()});
  const Ints wanted = op.ConstantInts(1);
  Ints places;
  for (int64_t i = 0; i < std::min(std::ssize(wanted), x.dim(axis)); ++i) {
    if (wanted[i]) places.push_back(i);
  }
  return Gather(x, places, axis);
}

Value ReverseSequence(Import& op) {
  Value x = Moved(op);
  RequireRank(x, 2, kMaxRank);
  const Ints axes = DistinctAxes({op.Int("batch_axis", 1), op.Int("time_axis", 0)}, 2);
  const int batch = static_cast<int>(axes[0]), time = static_cast<int>(axes[1]);
  RequireShape(op.RawInput(1), {x.dim(batch)});
  Value lengths = Along(Cast(op.Input(1), DType::kInt32), batch, 2), step = Ramp(op.graph(), x.dim(time), time, 2);
  const Ints strides = StridesOf(Part(x.shape(), 0, 2));
  Value rows = Select(Less(step, lengths), lengths - 1 - step, step) * strides[time] +
               Ramp(op.graph(), x.dim(batch), batch, 2) * strides[batch];
  return Reshape(Gather(Reshape(x, {rows.count(), Product(x.shape(), 2)}), rows, 0), x.shape());
}

Value ArrayFeatureExtractor(Import& op) {
  Value x = op.Input(0);
  return Gather(x.rank() == 1 ? Unsqueeze(x, 0) : x, Reshape(op.Input(1), {op.RawInput(1).count()}), -1);
}

}  // namespace

Rows IndexingRows() {
  return {
      {"Compress", 9, Compress, {1}},
      {"Gather", 1, GatherAlong},
      {"GatherElements", 11, GatherElements},
      {"GatherND", 11, GatherNd},
      {"OneHot", 9, OneHot, {1}},
      {"ReverseSequence", 10, ReverseSequence},
      {"Scatter", 9, ScatterElements},
      {"ScatterElements", 11, ScatterElements},
      {"ScatterND", 11, ScatterNd},
      {"TensorScatter", 24, TensorScatter},
      {"Trilu", 14, Trilu},
      {"ai.onnx.ml.ArrayFeatureExtractor", 1, ArrayFeatureExtractor},
      {"com.microsoft.GatherND", 1, GatherNd},
      {"com.microsoft.Trilu", 1, Trilu},
  };
}

}  // namespace hb::onnx
