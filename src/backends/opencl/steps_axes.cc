// The launches that work along axes: softmax, norms, reductions, ArgMax and ArgMin, CumSum and TopK.
#include "backends/opencl/steps.h"

namespace hb::opencl {
namespace {

using enum AttrKey;

// With this many results, a reduction fills a GPU with one work item for each.
constexpr int64_t kManyResults = 16384;

// How many work items should share `terms` terms. A work-group repays its barriers only if half of it has work.
int WorkGroupSizeFor(const ScheduleBuilder& builder, int64_t terms) {
  return terms * 2 >= builder.tuning().heavy_group_size ? builder.tuning().heavy_group_size : 1;
}

// Adds `lines` as the operand `x`, whose columns are the last axis. Returns the number of rows.
int64_t ReadLines(Launch& launch, const DeviceView& lines) {
  launch.Read("x", lines, lines.rank() - 1);
  launch.Int("columns", lines.shape.back());
  return Product(lines.shape, 0, lines.rank() - 1);
}

std::string_view Unsigned(std::string_view lane) { return lane == "int" ? "uint" : lane == "long" ? "ulong" : lane; }

void DefineFold(Launch& launch, Value reduce) {
  const DType dtype = reduce.dtype();
  const std::string_view lane = LaneOf(dtype);
  if (reduce.is(Op::kReduceMax) || reduce.is(Op::kReduceMin)) {
    launch.Define("TOTAL", lane);
    launch.Define("START", IdentityOf(reduce.op(), dtype));
    launch.Define("COMBINE", reduce.is(Op::kReduceMax) ? "LARGER" : "SMALLER");
    return;
  }
  const bool is_mean = reduce.is(Op::kReduceMean);
  if (is_mean) launch.Define("MEAN");
  // An integer sum wraps around, so it is unsigned. The sum inside a mean must not wrap, so it has 64 bits.
  launch.Define("TOTAL", is_mean && !IsFloat(dtype) && dtype != DType::kUInt64 ? "long" : Unsigned(lane));
  launch.Define("START", reduce.is(Op::kReduceProd) ? 1 : 0);
  launch.Define("COMBINE", reduce.is(Op::kReduceProd) ? "PRODUCT" : "SUM");
}

}  // namespace

std::string IdentityOf(Op reduction, DType dtype) {
  const bool lowest = reduction == Op::kReduceMax;
  if (IsFloat(dtype)) return lowest ? "-INFINITY" : "INFINITY";
  if (dtype == DType::kInt64) return lowest ? "LONG_MIN" : "LONG_MAX";
  if (dtype == DType::kUInt64) return lowest ? "0" : "ULONG_MAX";
  return fmt::format("{:.0f}L", lowest ? Lowest(dtype) : Highest(dtype));
}

void AddNormalize(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result) {
  Value node = fusion.head;
  Launch launch(builder, "normalise", builder.tuning().width);
  const int64_t rows = ReadLines(launch, builder.ViewOf(node.input(0)));
  if (node.is(Op::kSoftmax) || node.is(Op::kLogSoftmax)) {
    launch.Define(node.is(Op::kSoftmax) ? "SOFTMAX" : "LOG_SOFTMAX");
  } else {
    launch.Define(node.is(Op::kLayerNorm) ? "LAYER_NORM" : "RMS_NORM");
    launch.Float("epsilon", node.attrs().Real(kEpsilon));
    ReadRow(launch, "gamma", node, 1);
    ReadRow(launch, "beta", node, 2);
  }
  DefineFinish(launch, fusion, result, RowsOf(node.shape()));
  launch.RunWorkGroups(rows, WorkGroupSizeFor(builder, CeilDiv(node.dim(-1), launch.width())));
}

void AddReduce(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result) {
  Value reduce = fusion.head;
  const DeviceView x = builder.ViewOf(reduce.input(0));
  Ints kept, reduced;
  for (int axis = 0; axis < x.rank(); ++axis)
    (Contains(reduce.attrs().List(kAxes), axis) ? reduced : kept).push_back(axis);
  const bool across = !kept.empty() && kept.back() == x.rank() - 1 && x.shape.back() > 1;

  DeviceView corners = Permuted(x, kept), span = Coalesced(Permuted(x, reduced));
  const int64_t count = Product(span.shape);
  if (!across) {
    corners.shape.push_back(span.rank() > 0 ? span.shape.back() : 1);
    corners.strides.push_back(span.rank() > 0 ? span.strides.back() : 0);
    span = Axes(span, 0, std::max(span.rank() - 1, 0));
  }
  Launch launch(builder, "reduce", builder.tuning().width);
  const int64_t rows = ReadLines(launch, corners), vectors = CeilDiv(corners.shape.back(), launch.width());
  const int64_t terms = Product(span.shape) * (across ? 1 : vectors), items = rows * (across ? vectors : 1);
  if (across) launch.Define("ACROSS");
  DefineFold(launch, reduce);
  launch.Walk("span", span);
  launch.Int("terms", terms);
  launch.Int("count", count);
  DefineFinish(launch, fusion, result, across ? RowsOf(reduce.shape()) : ElementsOf(reduce.shape()));
  launch.RunWorkGroups(items, across && items >= kManyResults ? 1 : WorkGroupSizeFor(builder, terms));
}

void AddArgExtreme(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result) {
  Value node = fusion.head;
  const DeviceView lines = WithAxisLast(builder.ViewOf(node.input(0)), static_cast<int>(node.attrs().Int(kAxis)));
  Launch launch(builder, "arg_extreme", 1);
  const int64_t rows = ReadLines(launch, lines);
  launch.Define("BEATS", node.is(Op::kArgMax) ? ">" : "<");
  DefineFinish(launch, fusion, result, ElementsOf(node.shape()));
  launch.RunWorkGroups(rows, WorkGroupSizeFor(builder, lines.shape.back()));
}

void AddScan(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result) {
  Value scan = fusion.head;
  const int axis = static_cast<int>(scan.attrs().Int(kAxis));
  const auto lines_of = [&](const DeviceView& view) {
    const int64_t length = scan.dim(axis);
    return WithAxisLast(scan.attrs().Int(kReverse) ? Sliced(view, axis, length - 1, length, -1) : view, axis);
  };
  Launch launch(builder, "scan", 1);
  const int64_t rows = ReadLines(launch, lines_of(builder.ViewOf(scan.input(0))));
  launch.Write("result", lines_of(result), scan.rank() - 1);
  launch.Define("TOTAL", Unsigned(LaneOf(scan.dtype())));
  launch.Int("exclusive", scan.attrs().Int(kExclusive));
  launch.RunHeavy(rows);
}

void AddTopK(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result) {
  Launch launch(builder, "top_k", 1);
  const int64_t rows = ReadLines(launch, builder.ViewOf(fusion.head.input(0)));
  launch.Write("indices", result, result.rank() - 1);
  launch.Int("k", result.shape.back());
  launch.RunHeavy(rows);
}

}  // namespace hb::opencl
