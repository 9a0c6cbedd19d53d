#include "backends/opencl/schedule.h"

#include "backends/opencl/steps.h"
#include "base/error.h"
#include "ir/op_table.h"

namespace hb::opencl {
namespace {

using enum Op;
using AddSteps = void (*)(Scheduler&, const Group&, const View&);

constexpr std::pair<Op, AddSteps> kFamilies[] = {
    {kConcat, AddConcat},       {kPad, AddPad},
    {kGather, AddGather},       {kGatherElements, AddGather},
    {kGatherNd, AddGather},     {kScatterElements, AddScatter},
    {kScatterNd, AddScatter},   {kReduceSum, AddReduce},
    {kReduceMean, AddReduce},   {kReduceMax, AddReduce},
    {kReduceMin, AddReduce},    {kReduceProd, AddReduce},
    {kArgMax, AddArgExtreme},   {kArgMin, AddArgExtreme},
    {kCumSum, AddScan},         {kTopKIndices, AddTopK},
    {kSoftmax, AddNormalise},   {kLogSoftmax, AddNormalise},
    {kLayerNorm, AddNormalise}, {kRmsNorm, AddNormalise},
    {kConv, AddConv},           {kMaxPool, AddWindow},
    {kAvgPool, AddWindow},      {kResizeBilinear, AddResize},
    {kMatMul, AddMatMul},       {kBlockMatMul, AddBlockMatMul},
};

AddSteps FamilyOf(const Group& group) {
  if (!group.head) return AddMap;
  if (group.attention) return AddAttention;
  for (const auto& [op, add] : kFamilies) {
    if (group.head.is(op)) return add;
  }
  Refuse("the OpenCL backend has no kernel for {}", Def(group.head.op()).name);
}

View ViewThrough(Scheduler& scheduler, Value node) {
  View view = scheduler.ViewOf(node.input(0));
  if (node.is(kTranspose)) return Permuted(view, node.attrs().List(Key::kPerm));
  if (node.is(kTile)) return Broadcasted(view, node.shape());
  if (node.is(kReshape)) {
    const std::optional<View> same = Reshaped(view, node.shape());
    return same ? *same : *Reshaped(DenseCopy(scheduler, view), node.shape());
  }
  const Ints& ranges = node.attrs().List(Key::kRanges);
  for (int axis = 0; axis < node.rank(); ++axis) {
    view = Sliced(view, axis, ranges[3 * axis], node.dim(axis), ranges[3 * axis + 2]);
  }
  return view;
}

Value Underlying(Value value) {
  while (IsView(value)) value = value.input(0);
  return value;
}

Origins OriginsOf(const Group& group) {
  Values nodes = group.chain;
  if (group.head) nodes.push_back(group.head);
  if (group.attention) nodes.insert(nodes.end(), group.attention->absorbed.begin(), group.attention->absorbed.end());
  Origins origins;
  for (Value node : nodes) origins.insert(origins.end(), node->origins.begin(), node->origins.end());
  std::sort(origins.begin(), origins.end());
  origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
  return origins;
}

// Decides where each result is stored, and in what type.
class Placement {
 public:
  Placement(const Graph& graph, const std::vector<Group>& groups, Scheduler& scheduler)
      : scheduler_(scheduler), is_factor_(graph.size()), is_output_(graph.size()), windows_(graph.size()) {
    for (const Group& group : groups) {
      Value head = group.head;
      if (head.is(kConcat)) NoteWindows(head);
      if (!head.is(kConv) && !head.is(kMatMul) && !head.is(kBlockMatMul)) continue;
      const auto& attention = group.attention;
      for (Value factor : attention ? Values{attention->queries, attention->keys.source, attention->values.source}
                                    : Values{head.input(0), head.input(1)}) {
        is_factor_[Underlying(factor)->id] = true;
      }
    }
    for (Value output : graph.outputs) is_output_[Underlying(output)->id] = true;
  }

  View ResultOf(Value root) {
    const auto [concat, first] = windows_[root->id];
    if (!concat) return Whole(root);
    const int axis = static_cast<int>(concat.attrs().Int(Key::kAxis));
    return Sliced(Whole(concat), axis, first, root.dim(axis));
  }

 private:
  // A part that only the Concat uses is computed in its place there.
  void NoteWindows(Value concat) {
    const int axis = static_cast<int>(concat.attrs().Int(Key::kAxis));
    int64_t first = 0;
    for (Value part : concat->inputs) {
      if (part->uses == 1 && !part.is(kConcat) && !part.is(kTopKIndices)) windows_[part->id] = {concat, first};
      first += part.dim(axis);
    }
  }

  // Between steps floats are float32, so that fusion changes neither their range nor their rounding. Only in half
  // precision, and only what a product reads, is stored as halves; masks and running sums keep their range there too.
  DType StoredType(Value value) const {
    if (!IsFloat(value.dtype()) || is_output_[value->id]) return value.dtype();
    return is_factor_[value->id] && scheduler_.target.half_precision ? DType::kFloat16 : DType::kFloat32;
  }

  View Whole(Value value) {
    if (!scheduler_.IsPlaced(value)) scheduler_.Place(value, scheduler_.NewTensor(StoredType(value), value.shape()));
    return scheduler_.ViewOf(value);
  }

  Scheduler& scheduler_;
  std::vector<bool> is_factor_, is_output_;
  std::vector<std::pair<Value, int64_t>> windows_;
};

void AddInput(Scheduler& scheduler, Value input) {
  const View view = scheduler.NewTensor(input.dtype(), input.shape());
  scheduler.schedule.buffers[view.buffer].first = 0;
  scheduler.Touch(view.buffer);
  scheduler.schedule.inputs.push_back({static_cast<int>(input.attrs().Int(Key::kIndex)), view});
  scheduler.Place(input, view);
}

void AddOutputs(Scheduler& scheduler, const Values& outputs) {
  std::vector<Port>& ports = scheduler.schedule.outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].count() == 0) continue;
    scheduler.origins = outputs[i]->origins;
    const View view = scheduler.ViewOf(outputs[i]);
    ports.push_back({static_cast<int>(i), IsDense(view) ? view : DenseCopy(scheduler, view)});
  }
  for (const Port& port : ports) scheduler.Touch(port.view.buffer);
}

}  // namespace

Schedule MakeSchedule(Graph& graph, Target& target) {
  const std::vector<Group> groups = FormGroups(graph);
  Scheduler scheduler(graph, target);
  Placement placement(graph, groups, scheduler);
  for (const Group& group : groups) {
    scheduler.origins = OriginsOf(group);
    try {
      if (group.root.is(kInput)) {
        AddInput(scheduler, group.root);
      } else if (IsView(group.root)) {
        scheduler.Place(group.root, ViewThrough(scheduler, group.root));
      } else {
        const View result = placement.ResultOf(group.root);
        FamilyOf(group)(scheduler, group, result);
        scheduler.Place(group.root, result);
      }
    } catch (const Unsupported& refusal) {
      Refuse("{}: {}", graph.NameOf(group.head ? group.head : group.root), refusal.what());
    }
  }
  AddOutputs(scheduler, graph.outputs);
  return std::move(scheduler.schedule);
}

}  // namespace hb::opencl
