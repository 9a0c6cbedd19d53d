#include "partition/steering.h"

#include <algorithm>
#include <set>

#include "onnx/import.h"
#include "partition/support.h"

namespace hb {
namespace {

// Such an If can run both of its branches, and so take a condition that is data.
bool IsStaticBranch(const onnx::Model& model, const onnx::Node& node) {
  return node.op == "If" &&
         std::ranges::all_of(node.outputs, [&](int id) { return id < 0 || onnx::StaticType(model.values[id]); });
}

}  // namespace

std::vector<const onnx::Body*> BodiesOf(const onnx::Node& node) {
  std::vector<const onnx::Body*> bodies;
  for (const onnx::Attribute& attribute : node.attributes) {
    if (const auto* body = std::get_if<std::shared_ptr<onnx::Body>>(&attribute.value)) bodies.push_back(body->get());
  }
  return bodies;
}

bool CanBeSetting(const onnx::ValueInfo& input) {
  // Enough for the amounts of a Pad of rank 8.
  constexpr int64_t kMostElements = 16;
  const std::optional<TensorType> type = onnx::StaticType(input);
  return type && type->count() <= (type->rank() > 1 ? 1 : kMostElements);
}

SourceFinder::SourceFinder(const onnx::Model& model) : model_(model), writers_(model.values.size()) {
  for (const int id : model.main.inputs) writers_[id].origin = Origin::kInput;
  Index(model.main);
}

void SourceFinder::Index(const onnx::Body& body) {
  for (int index = 0; const onnx::Node& node : body.nodes) {
    for (const int id : node.outputs) {
      if (id >= 0) writers_[id] = {&node, &body == &model_.main ? index : -1};
    }
    ++index;
    for (const onnx::Body* inner : BodiesOf(node)) {
      // A Loop's first two arguments, the round's number and its condition, are known in each round.
      for (size_t i = node.op == "Loop" ? 2 : 0; i < inner->inputs.size(); ++i) {
        writers_[inner->inputs[i]].origin = Origin::kLoopState;
      }
      Index(*inner);
    }
  }
}

bool SourceFinder::CollectNeeds(const onnx::Node& node, std::vector<int>& ids) const {
  try {
    onnx::CheckImportable(model_, node);
  } catch (const Error&) {
    return false;
  }
  for (const int place : node.importer->fixed_inputs) {
    if (place < node.inputs.size()) ids.push_back(node.inputs[place]);
  }
  for (const onnx::Body* body : BodiesOf(node)) {
    if (node.op == "Loop" && !body->outputs.empty()) ids.push_back(body->outputs[0]);
    for (const onnx::Node& inner : body->nodes) {
      const size_t first = ids.size();
      if (!CollectNeeds(inner, ids)) return false;
      if (IsStaticBranch(model_, inner)) ids[first] = -1;
    }
  }
  return true;
}

std::optional<Sources> SourceFinder::Of(const onnx::Node& node) const {
  constexpr size_t kLongestWay = 256;
  std::vector<int> pending;
  if (!CollectNeeds(node, pending)) return std::nullopt;
  Sources sources;
  for (std::set<int> seen; !pending.empty();) {
    const int id = pending.back();
    pending.pop_back();
    if (id < 0 || model_.values[id].constant || !seen.insert(id).second) continue;
    const Writer& writer = writers_[id];
    if (writer.origin == Origin::kLoopState || sources.nodes.size() > kLongestWay) return std::nullopt;
    if (writer.origin == Origin::kInput) sources.inputs.push_back(id);
    if (!writer.node) continue;
    if (writer.main_index >= 0) sources.nodes.push_back(writer.main_index);
    const std::vector<int> operands = ValueOperandsOf(*writer.node);
    pending.insert(pending.end(), operands.begin(), operands.end());
  }
  return sources;
}

}  // namespace hb
