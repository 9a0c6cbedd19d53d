#include "decoder/layers.h"

#include <algorithm>

#include "partition/support.h"

namespace hb::decoder {
namespace {

class LayerImporter {
 public:
  LayerImporter(const Analysis& analysis, const Lengths& lengths, Dialect dialect)
      : analysis_(analysis),
        model_(*analysis.model),
        lengths_(lengths),
        layers_{std::make_unique<Graph>(), {}, analysis.caches.list.size()},
        graph_(*layers_.graph),
        scope_(model_, graph_, dialect),
        sizes_(model_, graph_, dialect),
        added_(layers_.cache_count) {}

  Layers Run() {
    graph_.origin_names = model_.node_names;
    layers_.steering.resize(model_.main.nodes.size());
    for (const auto& [id, cache] : analysis_.caches.by_value) {
      const size_t index = cache + (analysis_.caches.list[cache].grows() ? layers_.cache_count : 0);
      scope_.Bind(id, graph_.Input(static_cast<int>(index), TypeOf(id)));
    }
    const std::vector<bool> is_compiled_in = FindCompiledIn();
    for (int index = 0; index < model_.main.nodes.size(); ++index) {
      const onnx::Node& node = model_.main.nodes[index];
      graph_.current_origins.assign(1, index);
      try {
        if (analysis_.dependences.IsLayer(index)) ImportLayer(node, layers_.steering[index]);
        if (is_compiled_in[index]) ImportSizes(node);
      } catch (const Error& error) {
        Refuse("node '{}' ({}): {}", node.name, node.op, error.what());
      }
    }
    for (size_t place = 0; place < model_.main.outputs.size(); ++place) {
      if (LayersGive(analysis_, place)) graph_.outputs.push_back(scope_.Find(model_.main.outputs[place]));
    }
    std::ranges::copy_if(added_, std::back_inserter(graph_.outputs), [](Value rows) { return !!rows; });
    return std::move(layers_);
  }

 private:
  Dependence DependenceOf(int id) const { return analysis_.dependences.of_values[id]; }

  TensorType TypeOf(int id) const { return analysis_.samples.TypeOf(model_, id).At(lengths_); }

  // Whether a node of the layers gets this operand as a constant. A count of the tokens may be one, since a graph is
  // for one count. The length of a cache may only shape the tensors inside an attention, which are replaced.
  bool IsConstantFor(const onnx::Node& node, int id) const {
    const Dependence dependence = DependenceOf(id);
    if ((dependence & ~kOnBatch) == 0) return true;
    if ((dependence & (kOnData | kOnLayers)) != 0 || FusedOperatorOf(node)) return false;
    const bool is_count = (dependence & kOnCacheLength) == 0 && node.op == "Gather" && node.inputs[1] == id;
    return is_count || std::ranges::any_of(node.importer->fixed_inputs, [&](int place) {
             return place < node.inputs.size() && node.inputs[place] == id;
           });
  }

  // The nodes, outside the layers, that those constants come from.
  std::vector<bool> FindCompiledIn() const {
    std::vector<bool> is_needed(model_.values.size()), nodes(model_.main.nodes.size());
    for (size_t index = nodes.size(); index-- > 0;) {
      const onnx::Node& node = model_.main.nodes[index];
      const bool is_layer = analysis_.dependences.IsLayer(index);
      nodes[index] = std::ranges::any_of(node.outputs, [&](int id) { return id >= 0 && is_needed[id]; });
      if ((!is_layer && !nodes[index]) || ReadsShape(node)) continue;
      for (const int id : OperandsOf(node)) is_needed[id] = is_needed[id] || !is_layer || IsConstantFor(node, id);
    }
    return nodes;
  }

  void ImportSizes(const onnx::Node& node) {
    if (!ReadsShape(node)) return sizes_.ImportNode(node);
    const int id = node.inputs[0];
    const Value bound = sizes_.Find(id);
    sizes_.Bind(id, bound ? bound : graph_.Input(-1, TypeOf(id)));
    sizes_.ImportNode(node);
  }

  Value FromHost(int id, Role role, const TensorType& type) {
    const HostResult result{analysis_.same_as[id], role};
    Value& input = inputs_[result];
    if (input) return input;
    layers_.from_host.push_back(result);
    return input = graph_.Input(static_cast<int>(2 * layers_.cache_count + layers_.from_host.size() - 1), type);
  }

  void ImportLayer(const onnx::Node& node, Dependence& steering) {
    for (const int id : OperandsOf(node)) {
      if (DependenceOf(id) & kOnLayers) continue;
      const bool is_constant = IsConstantFor(node, id);
      if (is_constant) steering |= DependenceOf(id);
      scope_.Bind(id, is_constant ? sizes_.Find(id) : FromHost(id, Role::kNone, TypeOf(id)));
    }
    const auto from_host = [&](Role role, Value value) { return FromHost(node.outputs[0], role, value.type()); };
    const auto append = [&](int id, Value cache, Value rows) {
      const TensorType type = analysis_.caches.TypeAfter(id, cache, rows);
      const size_t index = analysis_.caches.by_value.at(id);
      added_[index] = rows;
      return graph_.Input(static_cast<int>(index), type);
    };
    analysis_.caches.ImportNode(scope_, node, {from_host, append});
  }

  const Analysis& analysis_;
  const onnx::Model& model_;
  const Lengths lengths_;
  Layers layers_;
  Graph& graph_;
  onnx::Scope scope_;
  onnx::Scope sizes_;  // where the constants of the layers are worked out
  Values added_;       // by cache
  std::map<HostResult, Value> inputs_;
};

}  // namespace

std::optional<int32_t> Layers::CacheOf(Value node) const {
  const int64_t index = node.is(Op::kInput) ? node.attrs().Int(AttrKey::kIndex) : -1;
  return index >= 0 && index < cache_count ? std::optional(static_cast<int32_t>(index)) : std::nullopt;
}

HostResult Layers::HostResultOf(Value node) const {
  const int64_t place = node.is(Op::kInput) ? node.attrs().Int(AttrKey::kIndex) - 2 * int64_t(cache_count) : -1;
  return place >= 0 ? from_host[place] : HostResult();
}

bool Layers::IsSteered(Value node, Dependence dependence) const {
  return !node->inputs.empty() &&
         std::ranges::any_of(node->origins, [&](int origin) { return (steering[origin] & dependence) != 0; });
}

Layers ImportLayers(const Analysis& analysis, const Lengths& lengths, Dialect dialect) {
  return LayerImporter(analysis, lengths, dialect).Run();
}

bool LayersGive(const Analysis& analysis, size_t place) {
  const int id = analysis.model->main.outputs[place];
  return (analysis.dependences.of_values[id] & kOnLayers) != 0 && !analysis.caches.by_value.contains(id) &&
         std::ranges::count(analysis.caches.list, place, &Cache::output) == 0;
}

}  // namespace hb::decoder
