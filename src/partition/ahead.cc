#include "partition/ahead.h"

#include <algorithm>

#include "onnx/ep_context_node.h"

namespace hb {
namespace {

Refusal NotKnownAhead(std::string_view why) {
  return {RefusalKind::kNotKnownAhead,
          fmt::format("{}, so it stays in the context model as an ONNX node, and is compiled when it runs", why)};
}

void LeaveDependents(const onnx::Model& model, const std::function<bool(const onnx::ValueInfo&)>& is_known,
                     const std::vector<int>& group, Refusals& refusals) {
  std::map<int, std::optional<Refusal>> made;  // the group's own values, each with the refusal of its node
  for (const int index : group) {
    const onnx::Node& node = model.main.nodes[index];
    if (onnx::IsQnnContextNode(node)) continue;
    for (const int id : OperandsOf(node)) {
      if (refusals[index] || model.values[id].constant) continue;
      if (const auto found = made.find(id); found != made.end()) {
        refusals[index] = found->second;
      } else if (!is_known(model.values[id])) {
        refusals[index] = NotKnownAhead(fmt::format("the shape of '{}' depends on the data", model.values[id].name));
      }
    }
    for (const int id : node.outputs) made[id] = refusals[index];
  }
}

// Sizes and quantised weights that came out of a compiled graph would be mere data to the nodes that are left, which
// could then not be taken.
void LeaveTheirHelpers(const onnx::Model& model, Refusals& refusals) {
  const std::vector<bool> follows = FollowsFromShapes(model, refusals);
  std::vector<bool> is_read_by_left(model.values.size()), is_read_by_taken(model.values.size());
  for (size_t index = refusals.size(); index-- > 0;) {
    const onnx::Node& node = model.main.nodes[index];
    const auto any_output = [&](const std::vector<bool>& marks) {
      return std::ranges::any_of(node.outputs, [&](int id) { return id >= 0 && marks[id]; });
    };
    const bool is_helper = node.op == "DequantizeLinear" || any_output(follows);
    if (!refusals[index] && is_helper && any_output(is_read_by_left) && !any_output(is_read_by_taken))
      refusals[index] = NotKnownAhead("it only serves nodes whose shapes depend on the data");
    const bool is_left = IsRefusedAs(refusals[index], RefusalKind::kNotKnownAhead) ||
                         IsRefusedAs(refusals[index], RefusalKind::kTooLittleWork);
    for (const int id : OperandsOf(node)) {
      if (is_left) is_read_by_left[id] = true;
      if (!refusals[index]) is_read_by_taken[id] = true;
    }
  }
}

}  // namespace

void LeaveWhatIsNotKnownAhead(const onnx::Model& model, const std::function<bool(const onnx::ValueInfo&)>& is_known,
                              Partitioning& partitioning) {
  Refusals& refusals = partitioning.refusals;
  for (const std::vector<int>& group : partitioning.groups) LeaveDependents(model, is_known, group, refusals);
  LeaveTheirHelpers(model, refusals);
  for (std::vector<int>& group : partitioning.groups)
    std::erase_if(group, [&](int index) { return IsRefusedAs(refusals[index], RefusalKind::kNotKnownAhead); });
  std::erase_if(partitioning.groups, [](const std::vector<int>& group) { return group.empty(); });
}

}  // namespace hb
