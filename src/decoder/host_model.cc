#include "decoder/host_model.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "ir/serialize.h"
#include "onnx/serialize.h"
#include "partition/steering.h"
#include "partition/support.h"

namespace hb::decoder {
namespace {

class HostModelMaker {
 public:
  HostModelMaker(const onnx::Model& model, const Samples& samples, const Dependences& dependences)
      : model_(model), samples_(samples), dependences_(dependences), is_captured_(model.values.size()) {
    host_.model.values = model.values;
    host_.model.main.inputs = model.main.inputs;
    host_.same_as.resize(model.values.size());
    std::iota(host_.same_as.begin(), host_.same_as.end(), 0);
    for (const onnx::Node& node : model.main.nodes) {
      for (const int id : node.captures) is_captured_[id] = true;
    }
  }

  HostModel Run() {
    for (int id = 0; id < model_.values.size(); ++id) {
      if (model_.values[id].constant) MergeConstant(id);
    }
    for (size_t index = 0; index < model_.main.nodes.size(); ++index) {
      const onnx::Node& node = model_.main.nodes[index];
      const FusedOperator* fused = dependences_.IsLayer(index) ? FusedOperatorOf(node) : nullptr;
      if (dependences_.IsLayer(index) && !fused) continue;
      if (dependences_.of_nodes[index] != 0 || !FoldAway(node)) AddOnce(WithHostOperands(node, fused));
    }
    return std::move(host_);
  }

 private:
  void MergeConstant(int id) {
    const onnx::ValueInfo& info = host_.model.values[id];
    ByteWriter key;
    key.Put(info.constant->key());
    Put(key, *onnx::StaticType(info));
    host_.same_as[id] = constants_.emplace(std::move(key.bytes), id).first->second;
  }

  // Makes constants of the outputs of a node that depends on nothing, if they have folded.
  bool FoldAway(const onnx::Node& node) {
    if (std::ranges::any_of(node.outputs, [&](int id) { return id >= 0 && !samples_.folded[id].bytes; })) return false;
    for (const int id : node.outputs) {
      if (id < 0) continue;
      const auto& [type, bytes] = samples_.folded[id];
      onnx::ValueInfo& info = host_.model.values[id];
      info = {.name = info.name, .dtype = type.dtype, .dims = std::vector<onnx::Dim>(), .constant = bytes};
      for (const int64_t size : type.shape) info.dims->push_back({size});
      MergeConstant(id);
    }
    return true;
  }

  int StandInFor(int id) {
    const OpenType& type = samples_.TypeOf(model_, id);
    const auto place = std::ranges::find(host_.stand_ins, type) - host_.stand_ins.begin();
    if (place == std::ssize(host_.stand_ins)) {
      host_.stand_ins.push_back(type);
      host_.model.values.push_back({.dtype = type.dtype});
    }
    return static_cast<int>(model_.values.size() + place);
  }

  onnx::Node WithHostOperands(onnx::Node node, const FusedOperator* fused) {
    for (int place = 0; place < node.inputs.size(); ++place) {
      int& id = node.inputs[place];
      if (id < 0) continue;
      const bool is_from_layers = dependences_.of_values[id] & kOnLayers;
      const bool is_read = fused ? std::ranges::count(fused->host_inputs, place) > 0 : !ReadsShape(node);
      if (is_read && is_from_layers) Refuse("the layers compute the positions or the mask of '{}'", node.name);
      id = is_from_layers || (fused && !is_read) ? StandInFor(id) : host_.same_as[id];
    }
    return node;
  }

  void AddOnce(onnx::Node node) {
    const bool may_merge = BodiesOf(node).empty() &&
                           std::ranges::none_of(node.outputs, [&](int id) { return id >= 0 && is_captured_[id]; });
    std::vector<onnx::Node>& nodes = host_.model.main.nodes;
    size_t same = nodes.size();
    if (may_merge) {
      onnx::Body nameless{{node}};
      nameless.nodes[0].name.clear();
      for (int& id : nameless.nodes[0].outputs) id = std::min(id, 0);
      ByteWriter key;
      onnx::PutBody(key, nameless);
      same = nodes_.emplace(std::move(key.bytes), same).first->second;
    }
    if (same == nodes.size()) return nodes.push_back(std::move(node));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] >= 0) host_.same_as[node.outputs[i]] = nodes[same].outputs[i];
    }
  }

  const onnx::Model& model_;
  const Samples& samples_;
  const Dependences& dependences_;
  std::vector<bool> is_captured_;  // a body reads it, under its own id
  HostModel host_;
  std::unordered_map<std::string, int> constants_;
  std::unordered_map<std::string, size_t> nodes_;
};

void MarkValuesOf(const onnx::Node& node, std::vector<bool>& is_used) {
  for (const int id : OperandsOf(node)) is_used[id] = true;
  for (const onnx::Body* body : BodiesOf(node)) {
    for (const int id : body->outputs) is_used[id] = true;
    for (const onnx::Node& inner : body->nodes) MarkValuesOf(inner, is_used);
  }
}

}  // namespace

HostModel MakeHostModel(const onnx::Model& model, const Samples& samples, const Dependences& dependences) {
  return HostModelMaker(model, samples, dependences).Run();
}

void Prune(onnx::Model& host, const std::vector<int>& wanted) {
  std::vector<bool> is_used(host.values.size());
  for (const int id : wanted) is_used[id] = true;
  host.main.outputs = wanted;
  std::vector<onnx::Node> kept;
  for (auto node = host.main.nodes.rbegin(); node != host.main.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](int id) { return id >= 0 && is_used[id]; })) continue;
    MarkValuesOf(*node, is_used);
    kept.push_back(std::move(*node));
  }
  host.main.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));

  for (size_t id = 0; id < is_used.size(); ++id) {
    ConstantPtr& constant = host.values[id].constant;
    if (!constant || (is_used[id] && constant->ready())) continue;
    const auto hold = [bytes = is_used[id] ? constant->Read() : Blob()](const std::vector<Blob>&) { return bytes; };
    constant = is_used[id] ? Constant::Lazy(constant->key(), constant->size(), hold) : nullptr;
  }
}

}  // namespace hb::decoder
