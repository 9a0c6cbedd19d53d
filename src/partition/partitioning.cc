#include "partition/partitioning.h"

#include "onnx/ep_context_node.h"
#include "partition/affinity.h"
#include "partition/scraps.h"

namespace hb {
namespace {

// Who writes and who reads each value.
struct UseDefs {
  std::vector<int> producer;  // -1 for inputs and initializers
  std::vector<std::vector<int>> consumers;
  std::vector<bool> is_output;

  explicit UseDefs(const onnx::Model& model)
      : producer(model.values.size(), -1), consumers(model.values.size()), is_output(model.values.size()) {
    for (int index = 0; const onnx::Node& node : model.main.nodes) {
      for (const int id : OperandsOf(node)) consumers[id].push_back(index);
      for (const int id : node.outputs) {
        if (id >= 0) producer[id] = index;
      }
      ++index;
    }
    for (const int id : model.main.outputs) is_output[id] = true;
  }
};

void OffloadQuantization(const onnx::Model& model, const UseDefs& use_defs, Refusals& refusals) {
  for (size_t index = 0; index < refusals.size(); ++index) {
    const onnx::Node& node = model.main.nodes[index];
    const bool enters =
        node.op == "QuantizeLinear" && use_defs.producer[node.inputs[0]] < 0 && !model.values[node.inputs[0]].constant;
    const bool leaves = node.op == "DequantizeLinear" && use_defs.is_output[node.outputs[0]] &&
                        use_defs.consumers[node.outputs[0]].empty();
    if ((enters || leaves) && !refusals[index]) refusals[index] = Offloaded();
  }
}

// For each node, whether it should run wherever its readers do: it dequantizes, or it computes from constants alone.
std::vector<bool> FindFollowers(const onnx::Model& model, const UseDefs& use_defs) {
  std::vector<bool> is_constant(model.main.nodes.size()), follows_readers(model.main.nodes.size());
  for (size_t index = 0; index < follows_readers.size(); ++index) {
    const onnx::Node& node = model.main.nodes[index];
    const std::vector<int> operands = OperandsOf(node);
    is_constant[index] = std::all_of(operands.begin(), operands.end(), [&](int id) {
      return use_defs.producer[id] < 0 ? model.values[id].constant != nullptr : is_constant[use_defs.producer[id]];
    });
    follows_readers[index] = (is_constant[index] || node.op == "DequantizeLinear") && node.outputs.size() == 1 &&
                             node.outputs[0] >= 0 && !use_defs.is_output[node.outputs[0]] &&
                             !use_defs.consumers[node.outputs[0]].empty();
  }
  return follows_readers;
}

// Keeps a refused node's weights, DequantizeLinear and QuantizeLinear with it, so that ONNX Runtime can fuse them.
void KeepTogether(const onnx::Model& model, const UseDefs& use_defs, const std::vector<bool>& follows_readers,
                  Refusals& refusals) {
  const Refusal follows{RefusalKind::kFollowsNeighbor, "it only serves a node that stays with ONNX Runtime"};
  const auto stays = [&](int index) { return index >= 0 && refusals[index]; };
  for (size_t index = 0; index < refusals.size(); ++index) {
    const onnx::Node& node = model.main.nodes[index];
    if (stays(index) || node.op != "QuantizeLinear" || !stays(use_defs.producer[node.inputs[0]])) continue;
    const std::vector<int> operands = OperandsOf(model.main.nodes[use_defs.producer[node.inputs[0]]]);
    const int before = operands.empty() ? -1 : use_defs.producer[operands[0]];
    if (before >= 0 && model.main.nodes[before].op == "DequantizeLinear") refusals[index] = follows;
  }
  for (size_t index = refusals.size(); index-- > 0;) {
    if (!follows_readers[index] || stays(index)) continue;
    const std::vector<int>& readers = use_defs.consumers[model.main.nodes[index].outputs[0]];
    if (std::all_of(readers.begin(), readers.end(), stays)) refusals[index] = follows;
  }
}

// ONNX Runtime fuses each partition into one node, so no path may leave a partition and re-enter it. We number the
// nodes with levels that never fall along an edge: even for ours, odd for the others. Each even level is then a
// partition without such a path. A node that follows its readers joins the first of them.
std::vector<int> AssignLevels(const onnx::Model& model, const UseDefs& use_defs,
                              const std::vector<bool>& follows_readers, const Refusals& refusals) {
  std::vector<int> levels(refusals.size());
  for (size_t index = 0; index < levels.size(); ++index) {
    int& level = levels[index];
    for (const int id : OperandsOf(model.main.nodes[index])) {
      if (use_defs.producer[id] >= 0) level = std::max(level, levels[use_defs.producer[id]]);
    }
    const int parity = refusals[index] ? 1 : 0;
    if (level % 2 != parity) ++level;
  }
  for (size_t index = levels.size(); index-- > 0;) {
    if (refusals[index] || !follows_readers[index]) continue;
    int first = INT32_MAX;
    for (const int reader : use_defs.consumers[model.main.nodes[index].outputs[0]])
      first = std::min(first, levels[reader]);
    levels[index] = first - first % 2;
  }
  return levels;
}

std::vector<std::vector<int>> Group(const std::vector<int>& levels) {
  std::map<int, std::vector<int>> by_level;
  for (int index = 0; index < std::ssize(levels); ++index) {
    if (levels[index] % 2 == 0) by_level[levels[index]].push_back(index);
  }
  std::vector<std::vector<int>> groups;
  groups.reserve(by_level.size());
  for (auto& [level, nodes] : by_level) groups.push_back(std::move(nodes));
  return groups;
}

// We hold 4-bit and 2-bit integers as a byte each, and ONNX Runtime packs them, so such a tensor cannot cross the
// boundary of a partition. Refuses the nodes on both sides of one that would, and returns whether there were any.
bool RefusePackedBoundaries(const onnx::Model& model, const UseDefs& use_defs, Partitioning& partitioning) {
  std::vector<int> group_of(partitioning.refusals.size(), -1);
  for (size_t group = 0; group < partitioning.groups.size(); ++group) {
    for (const int index : partitioning.groups[group]) group_of[index] = static_cast<int>(group);
  }
  bool any = false;
  for (size_t id = 0; id < model.values.size(); ++id) {
    if (model.values[id].bits == 0 || model.values[id].constant) continue;
    std::vector<int> nodes = use_defs.consumers[id];
    const int writer = use_defs.producer[id];
    const auto is_apart = [&](int reader) { return group_of[reader] != group_of[writer]; };
    if (writer >= 0 && !use_defs.is_output[id] && std::none_of(nodes.begin(), nodes.end(), is_apart)) continue;
    if (writer >= 0) nodes.push_back(writer);
    for (const int index : nodes) {
      if (partitioning.refusals[index]) continue;
      partitioning.refusals[index] = {
          RefusalKind::kPackedAtBoundary,
          fmt::format("a tensor of {}-bit integers cannot enter or leave a partition", model.values[id].bits)};
      any = true;
    }
  }
  return any;
}

bool IsWorthTelling(const std::optional<Refusal>& refusal) {
  using enum RefusalKind;
  return refusal && refusal->kind != kAlreadyAssigned && refusal->kind != kOffloaded &&
         refusal->kind != kFollowsNeighbor && refusal->kind != kTooLittleWork;
}

}  // namespace

Partitioning PartitionGraph(const onnx::Model& model, const Sizes& sizes, std::span<const Target> targets,
                            const PartitionSettings& settings, Diagnostics& diagnostics, Refusals known) {
  const UseDefs use_defs(model);
  Partitioning partitioning{std::move(known)};
  Refusals& refusals = partitioning.refusals;
  std::vector<std::vector<int>> contexts;
  for (size_t index = 0; index < refusals.size(); ++index) {
    if (!refusals[index] && onnx::IsQnnContextNode(model.main.nodes[index]))
      contexts.push_back({static_cast<int>(index)});
  }
  for (const std::vector<int>& context : contexts) refusals[context[0]] = AlreadyAssigned();
  ApplyAffinity(model, targets[0], settings, diagnostics, refusals);
  if (settings.offload_graph_io_quantization && settings.disable_cpu_ep_fallback) {
    diagnostics.WarnOnce("offload_graph_io_quantization=1 has no effect while CPU fallback is disabled.");
  } else if (settings.offload_graph_io_quantization) {
    OffloadQuantization(model, use_defs, refusals);
  }
  const std::vector<bool> follows_readers = FindFollowers(model, use_defs);
  do {
    Support support = CheckSupport(model, sizes, targets, settings, std::move(refusals));
    refusals = std::move(support.refusals);
    partitioning.steered = std::move(support.steered);
    KeepTogether(model, use_defs, follows_readers, refusals);
    partitioning.groups = Group(AssignLevels(model, use_defs, follows_readers, refusals));
  } while (RefusePackedBoundaries(model, use_defs, partitioning));
  const Capabilities& can = targets[0].capabilities;
  if ((!can.takes_every_primitive || can.prefers_npu_layouts) && settings.op_affinity.empty()) {
    LeaveScraps(model, partitioning);
  }
  partitioning.groups.insert(partitioning.groups.end(), contexts.begin(), contexts.end());
  return partitioning;
}

std::vector<int> LevelsOf(const onnx::Model& model, const Refusals& refusals) {
  const UseDefs use_defs(model);
  return AssignLevels(model, use_defs, FindFollowers(model, use_defs), refusals);
}

std::optional<Refusal> CommonestRefusal(const onnx::Model& model, const Refusals& refusals) {
  // The texts quote shapes, so nodes are grouped by their operator and by how their text begins.
  std::map<std::pair<std::string, std::string>, std::vector<size_t>> alike;
  const std::vector<size_t>* commonest = nullptr;
  for (size_t index = 0; index < refusals.size(); ++index) {
    if (!IsWorthTelling(refusals[index])) continue;
    std::vector<size_t>& nodes = alike[{model.main.nodes[index].op, refusals[index]->text.substr(0, 24)}];
    nodes.push_back(index);
    if (!commonest || nodes.size() > commonest->size()) commonest = &nodes;
  }
  if (!commonest) return std::nullopt;
  const onnx::Node& first = model.main.nodes[commonest->front()];
  const Refusal& refusal = *refusals[commonest->front()];
  return Refusal{refusal.kind,
                 fmt::format("{} {}, such as '{}': {}", commonest->size(), first.op, first.name, refusal.text)};
}

std::string ListRefusals(const onnx::Model& model, const Refusals& refusals) {
  std::vector<std::string> lines;
  for (size_t index = 0; index < refusals.size(); ++index) {
    const onnx::Node& node = model.main.nodes[index];
    if (IsWorthTelling(refusals[index]))
      lines.push_back(fmt::format("'{}' ({}): {}", node.name, node.op, refusals[index]->text));
  }
  return Enumerate(lines, 12);
}

}  // namespace hb
