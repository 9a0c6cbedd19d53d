// The launches for elementwise chains, copies, gathers and scatters.
#include "backends/opencl/steps.h"
#include "ir/ops.h"

namespace hb::opencl {
namespace {

using enum AttrKey;

void RunMap(Launch& launch, const Frame& frame) {
  const int64_t columns = Product(frame.shape, frame.split);
  launch.Int("columns", columns);
  launch.RunLight(Product(frame.shape, 0, frame.split) * CeilDiv(columns, launch.width()));
}

// Any gather or scatter, in the one form that kernels/index.cl takes. `data` and `indices` are broadcast to the shape
// of the elements that are picked.
struct IndexedAccess {
  DeviceView data;     // as if every index were zero
  DeviceView indices;  // with one more axis, for the components of an index
  DeviceView axes;     // the axes of the data that those components index
  bool picks_rows;     // whether the last axis is not indexed, so that whole rows are picked
};

// Replaces the axes [begin, end) of `view` by broadcast axes of the given `sizes`.
DeviceView Replaced(DeviceView view, int begin, int end, const Shape& sizes) {
  view.shape = Join(Join(Part(view.shape, 0, begin), sizes), Part(view.shape, end));
  view.strides = Join(Join(Part(view.strides, 0, begin), Ints(sizes.size(), 0)), Part(view.strides, end));
  return view;
}

IndexedAccess AccessOf(Value node, const DeviceView& data, const DeviceView& indices) {
  const int axis = static_cast<int>(node.attrs().Int(kAxis)), rank = indices.rank();
  if (node.is(Op::kGather)) {
    const DeviceView padded = Replaced(indices, rank, rank, Join(Part(data.shape, axis + 1), {1}));
    return {Replaced(data, axis, axis + 1, indices.shape), Replaced(padded, 0, 0, Part(data.shape, 0, axis)),
            Axes(data, axis, axis + 1), axis + 1 < data.rank()};
  }
  if (node.is(Op::kGatherElements) || node.is(Op::kScatterElements)) {
    DeviceView corner = Replaced(data, axis, axis + 1, {1});
    corner.shape = indices.shape;
    return {corner, Replaced(indices, rank, rank, {1}), Axes(data, axis, axis + 1), false};
  }
  const int first = static_cast<int>(node.attrs().Int(kBatchDims)), end = first + indices.shape.back();
  return {Replaced(data, first, end, Part(indices.shape, first, rank - 1)),
          Replaced(indices, rank - 1, rank - 1, Part(data.shape, end)), Axes(data, first, end), end < data.rank()};
}

Frame FrameOf(const IndexedAccess& access) {
  return access.picks_rows ? RowsOf(access.data.shape) : ElementsOf(access.data.shape);
}

void RunIndex(Launch& launch, const IndexedAccess& access, int64_t turns) {
  const Frame frame = FrameOf(access);
  const int64_t columns = Product(frame.shape, frame.split);
  const DeviceView indices = access.picks_rows ? Sliced(access.indices, frame.split, 0, 1) : access.indices;
  launch.Read("indices", indices, frame.split);
  launch.ListAxes("axes", access.axes);
  launch.Int("depth", access.axes.rank());
  launch.Int("turns", turns);
  launch.Int("columns", columns);
  launch.AllowFaults();
  launch.RunLight(Product(frame.shape, 0, frame.split) / turns * CeilDiv(columns, launch.width()));
}

std::string_view UpdateOf(Value scatter) {
  // These are indexed by the enum Reduction.
  static constexpr std::string_view kNumbers[] = {"REPLACE", "SUM", "PRODUCT", "KEEP_LARGER", "KEEP_SMALLER"};
  static constexpr std::string_view kBools[] = {"REPLACE", "KEEP_LARGER", "KEEP_SMALLER", "KEEP_LARGER",
                                                "KEEP_SMALLER"};
  return (scatter.dtype() == DType::kBool ? kBools : kNumbers)[scatter.attrs().Int(kReduction)];
}

}  // namespace

void AddMap(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result) {
  std::vector<DeviceView> views = ChainOperands(builder, fusion);
  views.push_back(result);
  const Frame frame = WidestFrame(result.shape, views);
  Launch launch(builder, "map", builder.tuning().width);
  DefineFinish(launch, fusion, result, frame);
  RunMap(launch, frame);
}

void Copy(ScheduleBuilder& builder, const DeviceView& source, const DeviceView& result) {
  const Frame frame = WidestFrame(result.shape, {source, result});
  Launch launch(builder, "map", builder.tuning().width);
  launch.Read("source", source, frame.split);
  launch.Write("result", result, frame.split);
  launch.Define("FINISH(head, row, column, n)",
                "STORE(result, AT(result, row, column), n, READ(source, row, column, n))");
  RunMap(launch, frame);
}

DeviceView DenseCopy(ScheduleBuilder& builder, const DeviceView& source) {
  DeviceView copy = builder.NewTensor(source.dtype, source.shape);
  Copy(builder, source, copy);
  return copy;
}

void AddConcat(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result) {
  const int axis = static_cast<int>(fusion.head.attrs().Int(kAxis));
  int64_t first = 0;
  for (Value part : fusion.head->inputs) {
    const DeviceView source = builder.ViewOf(part);
    // A part that only this Concat reads was computed in its place, and needs no copy.
    if (source.buffer != result.buffer) Copy(builder, source, Sliced(result, axis, first, part.dim(axis)));
    first += part.dim(axis);
  }
}

void AddPad(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result) {
  Value pad = fusion.head, x = pad.input(0);
  Copy(builder, Broadcasted(builder.ViewOf(Scalar(x, pad.attrs().Real(kPadValue))), result.shape), result);
  DeviceView inside = result;
  for (int axis = 0; axis < x.rank(); ++axis) {
    inside = Sliced(inside, axis, pad.attrs().List(kPadAmount)[2 * axis], x.dim(axis));
  }
  Copy(builder, builder.ViewOf(x), inside);
}

void AddGather(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result) {
  Value gather = fusion.head;
  const IndexedAccess access = AccessOf(gather, builder.ViewOf(gather.input(0)), builder.ViewOf(gather.input(1)));
  const Frame frame = FrameOf(access);
  Launch launch(builder, "index", access.picks_rows ? builder.tuning().width : 1);
  launch.Read("data", access.data, frame.split);
  DefineFinish(launch, fusion, result, frame);
  RunIndex(launch, access, 1);
}

void AddScatter(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result) {
  Value scatter = fusion.head;
  Copy(builder, builder.ViewOf(scatter.input(0)), result);
  DeviceView updates = builder.ViewOf(scatter.input(2));
  IndexedAccess access = AccessOf(scatter, result, builder.ViewOf(scatter.input(1)));
  const int rank = updates.rank();
  // Two updates can collide only if they differ in nothing but the axes that the indices replace. Those axes are moved
  // last, so that one work item applies all such updates in order.
  Ints perm = Iota(0, rank);
  int64_t turns = 1;
  if (scatter.is(Op::kScatterElements)) {
    const auto axis = perm.begin() + scatter.attrs().Int(kAxis);
    std::rotate(axis, axis + 1, perm.end());
    turns = updates.shape[perm.back()];
  } else if (scatter.attrs().Int(kReduction) != kReplace) {
    // Replacing needs no such order, because the ONNX standard forbids equal indices there.
    const int picks = scatter.input(1).rank() - 1;
    std::rotate(perm.begin(), perm.begin() + picks, perm.end() - access.picks_rows);
    turns = Product(updates.shape, 0, picks);
  }
  access.data = Permuted(access.data, perm);
  access.indices = Permuted(access.indices, Join(perm, {rank}));

  const int split = FrameOf(access).split;
  Launch launch(builder, "index", access.picks_rows ? builder.tuning().width : 1);
  launch.Define("UPDATE", UpdateOf(scatter));
  launch.Write("data", access.data, split);
  launch.Read("updates", Permuted(updates, perm), split);
  RunIndex(launch, access, turns);
}

}  // namespace hb::opencl
