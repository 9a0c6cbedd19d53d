#include "backends/opencl/schedule.h"

#include "backends/opencl/steps.h"
#include "base/error.h"
#include "ir/op_table.h"

namespace hb::opencl {
namespace {

using enum Op;
using AddSteps = void (*)(ScheduleBuilder&, const Fusion&, const DeviceView&);

constexpr std::pair<Op, AddSteps> kFamilies[] = {
    {kConcat, AddConcat},       {kPad, AddPad},
    {kGather, AddGather},       {kGatherElements, AddGather},
    {kGatherNd, AddGather},     {kScatterElements, AddScatter},
    {kScatterNd, AddScatter},   {kReduceSum, AddReduce},
    {kReduceMean, AddReduce},   {kReduceMax, AddReduce},
    {kReduceMin, AddReduce},    {kReduceProd, AddReduce},
    {kArgMax, AddArgExtreme},   {kArgMin, AddArgExtreme},
    {kCumSum, AddScan},         {kTopKIndices, AddTopK},
    {kSoftmax, AddNormalize},   {kLogSoftmax, AddNormalize},
    {kLayerNorm, AddNormalize}, {kRmsNorm, AddNormalize},
    {kConv, AddConv},           {kMaxPool, AddWindow},
    {kAvgPool, AddWindow},      {kResizeBilinear, AddResize},
    {kMatMul, AddMatMul},       {kBlockMatMul, AddBlockMatMul},
};

AddSteps FamilyOf(const Fusion& fusion) {
  if (!fusion.head) return AddMap;
  if (fusion.attention) return AddAttention;
  for (const auto& [op, add] : kFamilies) {
    if (fusion.head.is(op)) return add;
  }
  Refuse("the OpenCL backend has no kernel for {}", Def(fusion.head.op()).name);
}

DeviceView ViewThrough(ScheduleBuilder& builder, Value node) {
  DeviceView view = builder.ViewOf(node.input(0));
  if (node.is(kTranspose)) return Permuted(view, node.attrs().List(AttrKey::kPerm));
  if (node.is(kTile)) return Broadcasted(view, node.shape());
  if (node.is(kReshape)) {
    const std::optional<DeviceView> same = Reshaped(view, node.shape());
    return same ? *same : *Reshaped(DenseCopy(builder, view), node.shape());
  }
  const Ints& ranges = node.attrs().List(AttrKey::kRanges);
  for (int axis = 0; axis < node.rank(); ++axis) {
    view = Sliced(view, axis, ranges[3 * axis], node.dim(axis), ranges[3 * axis + 2]);
  }
  return view;
}

Value Underlying(Value value) {
  while (IsView(value)) value = value.input(0);
  return value;
}

Origins OriginsOf(const Fusion& fusion) {
  Values nodes = fusion.chain;
  if (fusion.head) nodes.push_back(fusion.head);
  if (fusion.attention) nodes.insert(nodes.end(), fusion.attention->absorbed.begin(), fusion.attention->absorbed.end());
  Origins origins;
  for (Value node : nodes) origins.insert(origins.end(), node->origins.begin(), node->origins.end());
  std::sort(origins.begin(), origins.end());
  origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
  return origins;
}

// Decides where each result is stored, and in what type.
class ResultAllocator {
 public:
  ResultAllocator(const Graph& graph, const std::vector<Fusion>& fusions, ScheduleBuilder& builder)
      : builder_(builder), is_matmul_operand_(graph.size()), is_output_(graph.size()), concat_slots_(graph.size()) {
    for (const Fusion& fusion : fusions) {
      Value head = fusion.head;
      if (head.is(kConcat)) NoteConcatSlots(head);
      if (!head.is(kConv) && !head.is(kMatMul) && !head.is(kBlockMatMul)) continue;
      const auto& attention = fusion.attention;
      for (Value operand : attention ? Values{attention->queries, attention->keys.source, attention->values.source}
                                     : Values{head.input(0), head.input(1)}) {
        is_matmul_operand_[Underlying(operand)->id] = true;
      }
    }
    for (Value output : graph.outputs) is_output_[Underlying(output)->id] = true;
  }

  DeviceView ResultOf(Value root) {
    const auto [concat, first] = concat_slots_[root->id];
    if (!concat) return Whole(root);
    const int axis = static_cast<int>(concat.attrs().Int(AttrKey::kAxis));
    return Sliced(Whole(concat), axis, first, root.dim(axis));
  }

 private:
  // Notes each part that only this Concat reads. Such a part is computed straight into its place in the Concat.
  void NoteConcatSlots(Value concat) {
    const int axis = static_cast<int>(concat.attrs().Int(AttrKey::kAxis));
    int64_t first = 0;
    for (Value part : concat->inputs) {
      if (part->uses == 1 && !part.is(kConcat) && !part.is(kTopKIndices)) concat_slots_[part->id] = {concat, first};
      first += part.dim(axis);
    }
  }

  // Floats are stored as float32 between steps, so that fusion changes neither their range nor their rounding. With
  // fp16 precision, only the operands of MatMuls and convolutions are stored as fp16. Masks and running sums need their
  // range.
  DType StoredType(Value value) const {
    if (!IsFloat(value.dtype()) || is_output_[value->id]) return value.dtype();
    return is_matmul_operand_[value->id] && builder_.target.uses_fp16 ? DType::kFloat16 : DType::kFloat32;
  }

  DeviceView Whole(Value value) {
    if (!builder_.HasView(value)) builder_.SetView(value, builder_.NewTensor(StoredType(value), value.shape()));
    return builder_.ViewOf(value);
  }

  ScheduleBuilder& builder_;
  std::vector<bool> is_matmul_operand_, is_output_;
  std::vector<std::pair<Value, int64_t>> concat_slots_;
};

void AddInput(ScheduleBuilder& builder, Value input) {
  const DeviceView view = builder.NewTensor(input.dtype(), input.shape());
  builder.schedule.buffers[view.buffer].first = 0;
  builder.Touch(view.buffer);
  builder.schedule.inputs.push_back({static_cast<int>(input.attrs().Int(AttrKey::kIndex)), view});
  builder.SetView(input, view);
}

void AddOutputs(ScheduleBuilder& builder, const Values& outputs) {
  std::vector<HostPort>& ports = builder.schedule.outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].count() == 0) continue;
    builder.origins = outputs[i]->origins;
    const DeviceView view = builder.ViewOf(outputs[i]);
    ports.push_back({static_cast<int>(i), IsDense(view) ? view : DenseCopy(builder, view)});
  }
  for (const HostPort& port : ports) builder.Touch(port.view.buffer);
}

}  // namespace

Schedule MakeSchedule(Graph& graph, ClTarget& target) {
  const std::vector<Fusion> fusions = FindFusions(graph);
  ScheduleBuilder builder(graph, target);
  ResultAllocator allocator(graph, fusions, builder);
  for (const Fusion& fusion : fusions) {
    builder.origins = OriginsOf(fusion);
    try {
      if (fusion.root.is(kInput)) {
        AddInput(builder, fusion.root);
      } else if (IsView(fusion.root)) {
        builder.SetView(fusion.root, ViewThrough(builder, fusion.root));
      } else {
        const DeviceView result = allocator.ResultOf(fusion.root);
        FamilyOf(fusion)(builder, fusion, result);
        builder.SetView(fusion.root, result);
      }
    } catch (const Unsupported& refusal) {
      Refuse("{}: {}", graph.NameOf(fusion.head ? fusion.head : fusion.root), refusal.what());
    }
  }
  AddOutputs(builder, graph.outputs);
  return std::move(builder.schedule);
}

}  // namespace hb::opencl
