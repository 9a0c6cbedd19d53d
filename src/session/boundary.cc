#include "session/boundary.h"

#include "partition/steering.h"

namespace hb {
namespace {

// The values that a partition reads and does not compute itself, constants apart.
std::vector<int> EnteringValues(const onnx::Model& model, const Partitioning& partitioning) {
  std::vector<int> ids, seen_in(model.values.size(), -1);
  for (int group = 0; group < partitioning.groups.size(); ++group) {
    for (const int index : partitioning.groups[group]) {
      const onnx::Node& node = model.main.nodes[index];
      for (const int id : OperandsOf(node)) {
        if (std::exchange(seen_in[id], group) != group && !model.values[id].constant) ids.push_back(id);
      }
      for (const int id : node.outputs) {
        if (id >= 0) seen_in[id] = group;
      }
    }
  }
  return ids;
}

}  // namespace

BoundaryValues::BoundaryValues(const onnx::Model& model, const Partitioning& partitioning,
                               const std::vector<Sizes>& declared, const std::vector<int>& checked_inputs,
                               Dialect dialect)
    : sets_(declared.size()), dialect_(dialect) {
  const std::vector<int> ids = EnteringValues(model, partitioning);
  const std::vector<bool> follows = FollowsFromShapes(model, partitioning.refusals);
  const std::set<int> checked(checked_inputs.begin(), checked_inputs.end());
  for (const int id : ids) {
    const bool is_fixed = checked.contains(id) && onnx::StaticType(model.values[id]);
    by_name_[model.values[id].name] = {follows[id], is_fixed, std::vector<std::optional<InputSpec>>(sets_)};
  }
  for (const int index : partitioning.steered) {
    for (const int id : model.main.nodes[index].outputs) {
      if (id >= 0) steered_.insert(model.values[id].name);
    }
  }
  for (size_t set = 0; set < sets_; ++set) {
    std::vector<std::optional<InputSpec>> specs = InferAt(model, declared[set], dialect, partitioning.refusals, ids);
    for (size_t i = 0; i < ids.size(); ++i) by_name_[model.values[ids[i]].name].specs[set] = std::move(specs[i]);
  }
}

const BoundaryValues::BoundaryValue& BoundaryValues::Find(const onnx::ValueInfo& input) const {
  static const BoundaryValue kUnknown{};
  const auto found = by_name_.find(input.name);
  return found == by_name_.end() ? kUnknown : found->second;
}

std::vector<bool> BoundaryValues::Specialized(const Subgraph& subgraph) const {
  std::vector<bool> specialized;
  for (const int id : subgraph.model->main.inputs)
    specialized.push_back(Find(subgraph.model->values[id]).is_specialized);
  return specialized;
}

Steering BoundaryValues::SteeringOf(const Subgraph& subgraph) const {
  if (steered_.empty()) return {};
  const onnx::Model& model = *subgraph.model;
  const SourceFinder finder(model);
  Steering steering;
  std::set<int> needed;
  for (int index = 0; index < std::ssize(model.main.nodes); ++index) {
    const onnx::Node& node = model.main.nodes[index];
    const auto is_steered = [&](int id) { return id >= 0 && steered_.contains(model.values[id].name); };
    if (std::ranges::none_of(node.outputs, is_steered)) continue;
    steering.nodes.push_back(index);
    const Sources sources = finder.Of(node).value_or(Sources());
    needed.insert(sources.inputs.begin(), sources.inputs.end());
  }
  for (size_t place = 0; place < model.main.inputs.size(); ++place) {
    const int id = model.main.inputs[place];
    if (needed.contains(id) && !Find(model.values[id]).is_specialized) steering.inputs.push_back(place);
  }
  return steering;
}

bool BoundaryValues::AreFixed(const Subgraph& subgraph) const {
  const onnx::Model& model = *subgraph.model;
  return std::ranges::all_of(model.main.inputs,
                             [&](int id) { return model.values[id].constant || Find(model.values[id]).is_fixed; });
}

bool BoundaryValues::IsKnownAhead(const onnx::ValueInfo& input) const {
  const BoundaryValue& known = Find(input);
  if (onnx::StaticType(input) && !known.is_specialized) return true;
  return !known.specs.empty() && std::ranges::all_of(known.specs, [](const auto& spec) { return spec.has_value(); });
}

std::vector<InputSpecs> BoundaryValues::DeclaredSpecs(const Subgraph& subgraph,
                                                      const PartitionSettings& settings) const {
  if (!SteeringOf(subgraph).inputs.empty()) return {};
  std::vector<InputSpecs> declared;
  for (size_t set = 0; set < std::max<size_t>(sets_, 1); ++set) {
    InputSpecs specs;
    bool may_be_stale = false;
    for (const int id : subgraph.model->main.inputs) {
      const onnx::ValueInfo& input = subgraph.model->values[id];
      const BoundaryValue& known = Find(input);
      if (const auto spec = set < known.specs.size() ? known.specs[set] : std::nullopt) {
        specs.push_back(*spec);
      } else if (const auto type = onnx::StaticType(input); type && !known.is_specialized) {
        specs.push_back({*type});
        may_be_stale = may_be_stale || !known.is_fixed;
      } else {
        return {};
      }
    }
    // A model whose inputs were edited by hand often keeps its old sizes inside. A run will bring the true ones.
    if (may_be_stale && !settings.writes_context_model && !CanImportAt(subgraph, specs, dialect_)) return {};
    if (std::ranges::count(declared, specs) == 0) declared.push_back(std::move(specs));
  }
  return declared;
}

}  // namespace hb
