#include "decoder/dependence.h"

#include <algorithm>

#include "partition/support.h"

namespace hb::decoder {
namespace {

Dependence DependenceOf(const Size& size) {
  const bool counts_tokens = size.length == Length::kTokens || size.length == Length::kTotal;
  return (size.per_sequence ? kOnBatch : 0) | (counts_tokens ? kOnTokenCount : 0) |
         (size.FollowsCache() ? kOnCacheLength : 0);
}

// Follows single axes through Shape, Gather and Slice, by importing those nodes on marks in place of sizes. The mark of
// an axis is its Dependence plus one.
class AxisFollower {
 public:
  AxisFollower(const onnx::Model& model, const Samples& samples)
      : samples_(samples), scope_(model, graph_, Dialect::kQnn) {}

  // Null unless the node takes a shape, or a fixed part of one.
  std::optional<Dependence> Follow(const onnx::Node& node, const std::vector<Dependence>& of_values) {
    if (ReadsShape(node)) {
      const std::optional<OpenType>& type = samples_.types[node.inputs[0]];
      if (!type) return kOnBatch | kOnTokenCount | kOnCacheLength;
      Shape marks;
      for (const Size& size : type->sizes) marks.push_back(DependenceOf(size) + 1);
      if (node.op == "Size") return Union(marks);
      return ImportOn(node, graph_.Input(0, {type->dtype, marks}));
    }
    if ((node.op != "Gather" && node.op != "Slice") || !marks_.contains(node.inputs[0])) return std::nullopt;
    for (const int id : std::span(node.inputs).subspan(1)) {
      if (id < 0) continue;
      const auto& [type, bytes] = samples_.folded[id];
      if (of_values[id] != 0 || !bytes) return std::nullopt;
      scope_.Bind(id, graph_.Const(type, bytes));
    }
    return ImportOn(node, marks_.at(node.inputs[0]));
  }

 private:
  static Dependence Union(const Ints& marks) {
    Dependence all = 0;
    for (const int64_t mark : marks) all |= static_cast<Dependence>(mark - 1);
    return all;
  }

  Dependence ImportOn(const onnx::Node& node, Value operand) {
    scope_.Bind(node.inputs[0], operand);
    scope_.ImportNode(node);
    return Union(ReadInts(marks_[node.outputs[0]] = scope_.Find(node.outputs[0])));
  }

  const Samples& samples_;
  Graph graph_;
  onnx::Scope scope_;
  std::map<int, Value> marks_;
};

}  // namespace

Dependences FindDependences(const onnx::Model& model, const FoundCaches& caches, const Samples& samples) {
  Dependences found{std::vector<Dependence>(model.values.size())};
  for (const int id : model.main.inputs) {
    if (!model.values[id].constant) found.of_values[id] = caches.by_value.contains(id) ? kOnLayers : kOnData;
  }
  AxisFollower axes(model, samples);
  for (size_t index = 0; const onnx::Node& node : model.main.nodes) {
    Dependence all = 0;
    for (const int id : OperandsOf(node)) all |= found.of_values[id];
    const FusedOperator* fused = FusedOperatorOf(node);
    if (samples.has_products[index++] || (fused && fused->attends)) all |= kOnLayers;
    all = axes.Follow(node, found.of_values).value_or(all);
    found.of_nodes.push_back(all);
    for (const int id : node.outputs) {
      if (id >= 0) found.of_values[id] = all;
    }
  }
  return found;
}

}  // namespace hb::decoder
