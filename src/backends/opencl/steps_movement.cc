// Elementwise chains, copies, gathers and scatters.
#include "backends/opencl/steps.h"
#include "ir/ops.h"

namespace hb::opencl {
namespace {

using enum Key;

void RunMap(Launch& launch, const Frame& frame) {
  const int64_t columns = Product(frame.shape, frame.split);
  launch.Int("columns", columns);
  launch.RunLight(Product(frame.shape, 0, frame.split) * CeilDiv(columns, launch.width()));
}

// How an operator's indices pick from its data. The first two have the shape of what is picked.
struct Picking {
  View data;        // with every index at zero
  View indices;     // then an axis for the parts of an index
  View axes;        // those of the data that the parts move along
  bool picks_rows;  // the last axis is no index's
};

// Axes of the given sizes, along which nothing moves, in place of the axes [begin, end).
View Replaced(View view, int begin, int end, const Shape& sizes) {
  view.shape = Join(Join(Part(view.shape, 0, begin), sizes), Part(view.shape, end));
  view.strides = Join(Join(Part(view.strides, 0, begin), Ints(sizes.size(), 0)), Part(view.strides, end));
  return view;
}

Picking PickingOf(Value node, const View& data, const View& indices) {
  const int axis = static_cast<int>(node.attrs().Int(kAxis)), rank = indices.rank();
  if (node.is(Op::kGather)) {
    const View padded = Replaced(indices, rank, rank, Join(Part(data.shape, axis + 1), {1}));
    return {Replaced(data, axis, axis + 1, indices.shape), Replaced(padded, 0, 0, Part(data.shape, 0, axis)),
            Axes(data, axis, axis + 1), axis + 1 < data.rank()};
  }
  if (node.is(Op::kGatherElements) || node.is(Op::kScatterElements)) {
    View corner = Replaced(data, axis, axis + 1, {1});
    corner.shape = indices.shape;
    return {corner, Replaced(indices, rank, rank, {1}), Axes(data, axis, axis + 1), false};
  }
  const int first = static_cast<int>(node.attrs().Int(kBatchDims)), end = first + indices.shape.back();
  return {Replaced(data, first, end, Part(indices.shape, first, rank - 1)),
          Replaced(indices, rank - 1, rank - 1, Part(data.shape, end)), Axes(data, first, end), end < data.rank()};
}

Frame FrameOf(const Picking& picking) {
  return picking.picks_rows ? RowsOf(picking.data.shape) : ElementsOf(picking.data.shape);
}

void RunIndex(Launch& launch, const Picking& picking, int64_t turns) {
  const Frame frame = FrameOf(picking);
  const int64_t columns = Product(frame.shape, frame.split);
  const View indices = picking.picks_rows ? Sliced(picking.indices, frame.split, 0, 1) : picking.indices;
  launch.Read("indices", indices, frame.split);
  launch.ListAxes("axes", picking.axes);
  launch.Int("depth", picking.axes.rank());
  launch.Int("turns", turns);
  launch.Int("columns", columns);
  launch.AllowFaults();
  launch.RunLight(Product(frame.shape, 0, frame.split) / turns * CeilDiv(columns, launch.width()));
}

std::string_view UpdateOf(Value scatter) {
  // By Reduction.
  static constexpr std::string_view kNumbers[] = {"REPLACE", "SUM", "PRODUCT", "KEEP_LARGER", "KEEP_SMALLER"};
  static constexpr std::string_view kBools[] = {"REPLACE", "KEEP_LARGER", "KEEP_SMALLER", "KEEP_LARGER",
                                                "KEEP_SMALLER"};
  return (scatter.dtype() == DType::kBool ? kBools : kNumbers)[scatter.attrs().Int(kReduction)];
}

}  // namespace

void AddMap(Scheduler& scheduler, const Group& group, const View& result) {
  std::vector<View> views = ChainOperands(scheduler, group);
  views.push_back(result);
  const Frame frame = WidestFrame(result.shape, views);
  Launch launch(scheduler, "map", scheduler.tuning().width);
  DefineFinish(launch, group, result, frame);
  RunMap(launch, frame);
}

void Copy(Scheduler& scheduler, const View& source, const View& result) {
  const Frame frame = WidestFrame(result.shape, {source, result});
  Launch launch(scheduler, "map", scheduler.tuning().width);
  launch.Read("source", source, frame.split);
  launch.Write("result", result, frame.split);
  launch.Define("FINISH(head, row, column, n)",
                "STORE(result, AT(result, row, column), n, READ(source, row, column, n))");
  RunMap(launch, frame);
}

View DenseCopy(Scheduler& scheduler, const View& source) {
  View copy = scheduler.NewTensor(source.dtype, source.shape);
  Copy(scheduler, source, copy);
  return copy;
}

void AddConcat(Scheduler& scheduler, const Group& group, const View& result) {
  const int axis = static_cast<int>(group.head.attrs().Int(kAxis));
  int64_t first = 0;
  for (Value part : group.head->inputs) {
    const View source = scheduler.ViewOf(part);
    // A part that nothing else uses was computed in its place.
    if (source.buffer != result.buffer) Copy(scheduler, source, Sliced(result, axis, first, part.dim(axis)));
    first += part.dim(axis);
  }
}

void AddPad(Scheduler& scheduler, const Group& group, const View& result) {
  Value pad = group.head, x = pad.input(0);
  Copy(scheduler, Broadcasted(scheduler.ViewOf(Scalar(x, pad.attrs().Real(kPadValue))), result.shape), result);
  View inside = result;
  for (int axis = 0; axis < x.rank(); ++axis) {
    inside = Sliced(inside, axis, pad.attrs().List(kPadAmount)[2 * axis], x.dim(axis));
  }
  Copy(scheduler, scheduler.ViewOf(x), inside);
}

void AddGather(Scheduler& scheduler, const Group& group, const View& result) {
  Value gather = group.head;
  const Picking picking = PickingOf(gather, scheduler.ViewOf(gather.input(0)), scheduler.ViewOf(gather.input(1)));
  const Frame frame = FrameOf(picking);
  Launch launch(scheduler, "index", picking.picks_rows ? scheduler.tuning().width : 1);
  launch.Read("data", picking.data, frame.split);
  DefineFinish(launch, group, result, frame);
  RunIndex(launch, picking, 1);
}

void AddScatter(Scheduler& scheduler, const Group& group, const View& result) {
  Value scatter = group.head;
  Copy(scheduler, scheduler.ViewOf(scatter.input(0)), result);
  View updates = scheduler.ViewOf(scatter.input(2));
  Picking picking = PickingOf(scatter, result, scheduler.ViewOf(scatter.input(1)));
  const int rank = updates.rank();
  // Updates can meet only if they differ in nothing but the axes that the indices replace. Those go last.
  Ints perm = Iota(0, rank);
  int64_t turns = 1;
  if (scatter.is(Op::kScatterElements)) {
    const auto axis = perm.begin() + scatter.attrs().Int(kAxis);
    std::rotate(axis, axis + 1, perm.end());
    turns = updates.shape[perm.back()];
  } else if (scatter.attrs().Int(kReduction) != kReplace) {
    // The standard forbids equal indices when they replace.
    const int picks = scatter.input(1).rank() - 1;
    std::rotate(perm.begin(), perm.begin() + picks, perm.end() - picking.picks_rows);
    turns = Product(updates.shape, 0, picks);
  }
  picking.data = Permuted(picking.data, perm);
  picking.indices = Permuted(picking.indices, Join(perm, {rank}));

  const int split = FrameOf(picking).split;
  Launch launch(scheduler, "index", picking.picks_rows ? scheduler.tuning().width : 1);
  launch.Define("UPDATE", UpdateOf(scatter));
  launch.Write("data", picking.data, split);
  launch.Read("updates", Permuted(updates, perm), split);
  RunIndex(launch, picking, turns);
}

}  // namespace hb::opencl
