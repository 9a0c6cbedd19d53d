#include "decoder/branch.h"

#include <algorithm>
#include <numeric>

#include "onnx/import.h"

namespace hb::decoder {
namespace {

const onnx::Body& BranchOf(const onnx::Node& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &onnx::Attribute::name);
  const auto* body = found == node.attributes.end() ? nullptr : std::get_if<std::shared_ptr<onnx::Body>>(&found->value);
  if (!body || (*body)->outputs.size() != node.outputs.size()) Refuse("the If '{}' is malformed", node.name);
  return **body;
}

struct Flattener {
  bool ChangesNothing(const onnx::Node& node) const {
    if (node.op != "Cast") return node.op == "Identity";
    const std::optional<DType> from = values[node.inputs.at(0)].dtype;
    return from && IsFloat(*from) && from == values[node.outputs.at(0)].dtype;
  }

  void Add(const onnx::Body& body) {
    for (onnx::Node node : body.nodes) {
      for (int& id : node.inputs) id = id < 0 ? id : same_as[id];
      if (ChangesNothing(node)) {
        same_as[node.outputs.at(0)] = node.inputs.at(0);
      } else if (node.op == "If" && node.inputs.at(0) == condition) {
        const onnx::Body& branch = BranchOf(node, is_on ? "then_branch" : "else_branch");
        Add(branch);
        for (size_t i = 0; i < node.outputs.size(); ++i) {
          if (node.outputs[i] >= 0) same_as[node.outputs[i]] = same_as[branch.outputs[i]];
        }
      } else {
        // A body reads an outer value under its own id.
        for (const int id : node.captures) {
          if (same_as[id] == id) continue;
          onnx::Node& copy = nodes.emplace_back(onnx::Node{node.name, "Identity", "", 1, {same_as[id]}, {id}});
          copy.importer = onnx::FindImporter(copy);
          same_as[id] = id;
        }
        nodes.push_back(std::move(node));
      }
    }
  }

  const std::vector<onnx::ValueInfo>& values;
  int condition;
  bool is_on;
  std::vector<int> same_as;
  std::vector<onnx::Node> nodes = {};
};

}  // namespace

std::optional<size_t> FindSwitch(const onnx::Model& model) {
  const std::vector<int>& inputs = model.main.inputs;
  for (const onnx::Node& node : model.main.nodes) {
    const auto found = node.op == "If" ? std::ranges::find(inputs, node.inputs.at(0)) : inputs.end();
    if (found != inputs.end()) return found - inputs.begin();
  }
  return std::nullopt;
}

onnx::Model Flatten(const onnx::Model& model, bool is_on) {
  const std::optional<size_t> place = FindSwitch(model);
  Flattener flattener{model.values, place ? model.main.inputs[*place] : -1, is_on,
                      std::vector<int>(model.values.size())};
  std::iota(flattener.same_as.begin(), flattener.same_as.end(), 0);
  flattener.Add(model.main);

  onnx::Model flat{model.values, {std::move(flattener.nodes), model.main.inputs, model.main.outputs}};
  for (int& id : flat.main.outputs) id = flattener.same_as[id];
  onnx::NameNodes(flat);
  flat.digest = model.digest;
  return flat;
}

}  // namespace hb::decoder
