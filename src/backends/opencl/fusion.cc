#include "backends/opencl/fusion.h"

#include <map>

#include "ir/op_table.h"

namespace hb::opencl {
namespace {

using enum Op;

// OpenCL guarantees only 1,024 bytes of kernel arguments, and an operand takes 32. These limits keep the largest kernel
// within that.
constexpr size_t kMaxChainOperands = 12;
constexpr size_t kMaxPreSoftmaxNodes = 4;
constexpr size_t kMaxChainNodes = 24;
// Fused attention keeps a query and its result in private memory, which limits the features of a head. It also needs
// enough queries: with few, it has too few work items, and the scores that it would avoid storing are small anyway.
constexpr int64_t kMaxFeatures = 256;
constexpr int64_t kMinQueries = 8;

bool TakesEpilogue(Value node) {
  return !node->inputs.empty() && !IsView(node) && !node.is(kConcat) && !node.is(kPad) && !node.is(kScatterElements) &&
         !node.is(kScatterNd) && !node.is(kTopKIndices) && !node.is(kCumSum);
}

std::optional<backend::Attention> AttentionEndingIn(Value head) {
  if (!head.is(kMatMul) || head.dim(-2) < kMinQueries || head.dim(-1) > kMaxFeatures) return std::nullopt;
  std::optional<backend::Attention> found = backend::MatchAttention(
      head, [](Value) { return true; }, backend::NanGuard::kUnsupported);
  // The kernel has no window of keys. It also makes only one pass, so it never has the finished softmax that any nodes
  // after the softmax would need.
  const bool fits = found && found->softmax.is(kSoftmax) && found->post_softmax.empty() &&
                    found->pre_softmax.size() <= kMaxPreSoftmaxNodes && found->queries.dim(-1) <= kMaxFeatures;
  return fits ? found : std::nullopt;
}

// Grows a fusion upwards from `root`, taking in each node that nothing outside it reads. Nodes are visited latest
// first, so that all of a node's readers have been seen before it.
Fusion Grow(Value root, const std::vector<int>& positions) {
  Fusion fusion{root};
  if (!Has(root.op(), kElementwise)) return {root, root};
  struct FrontierNode {
    Value node;
    int uses = 0;
  };
  std::map<int, FrontierNode, std::greater<>> frontier{{positions[root->id], {root, root->uses}}};
  size_t operands = 0;
  while (!frontier.empty()) {
    const auto [node, uses] = frontier.begin()->second;
    frontier.erase(frontier.begin());
    const bool is_private = uses == node->uses && node.shape() == root.shape();
    const bool has_room = fusion.chain.size() < kMaxChainNodes && operands + frontier.size() + 3 <= kMaxChainOperands;
    if (is_private && Has(node.op(), kElementwise) && has_room) {
      fusion.chain.push_back(node);
      if (node.is(kQuantize) || node.is(kDequantize)) operands += 2;
      for (Value input : node->inputs)
        ++frontier.try_emplace(positions[input->id], FrontierNode{input}).first->second.uses;
    } else if (is_private && !Has(node.op(), kElementwise) && TakesEpilogue(node) && !fusion.head) {
      fusion.head = node;
    } else {
      ++operands;
    }
  }
  std::reverse(fusion.chain.begin(), fusion.chain.end());
  return fusion;
}

// The values that the fusion reads from memory.
Values OperandsOf(const Fusion& fusion) {
  Values inside = fusion.chain, operands;
  if (fusion.head) inside.push_back(fusion.head);
  if (fusion.attention)
    inside.insert(inside.end(), fusion.attention->absorbed.begin(), fusion.attention->absorbed.end());
  for (Value node : inside) {
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      Value input = i == 1 ? WeightsOf(node) : node.input(i);
      if (std::find(inside.begin(), inside.end(), input) == inside.end()) operands.push_back(input);
    }
  }
  return operands;
}

}  // namespace

std::vector<Fusion> FindFusions(const Graph& graph) {
  const Values order = graph.Order();
  std::vector<int> positions(graph.size());
  for (size_t i = 0; i < order.size(); ++i) positions[order[i]->id] = static_cast<int>(i);
  std::vector<bool> is_stored(graph.size());
  for (Value output : graph.outputs) is_stored[output->id] = true;

  std::vector<Fusion> fusions;
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    if (!is_stored[(*node)->id] || node->is_constant()) continue;
    Fusion& fusion = fusions.emplace_back(Grow(*node, positions));
    fusion.attention = AttentionEndingIn(fusion.head);
    for (Value operand : OperandsOf(fusion)) is_stored[operand->id] = true;
  }
  std::reverse(fusions.begin(), fusions.end());
  return fusions;
}

bool IsView(Value node) { return node.is(kReshape) || node.is(kTranspose) || node.is(kSlice) || node.is(kTile); }

bool IsDepthwise(Value node) {
  return node.is(kConv) && node.input(1).dim(2) == 1 && node.attrs().Int(AttrKey::kGroup) == node.dim(3);
}

bool DequantizesItself(Value node, Value quantized) {
  if (!(node.is(kMatMul) || (node.is(kConv) && !IsDepthwise(node))) || SizeOf(quantized.dtype()) > 2) return false;
  const int columns = quantized.rank() - (node.attrs().Int(AttrKey::kTransposeB) ? 2 : 1);
  return !quantized.quant()->per_axis() || quantized.quant()->axis == columns;
}

Value WeightsOf(Value node) {
  Value weights = node.input(1);
  const bool stays_quantized =
      weights.is(kDequantize) && weights.input(0).is_constant() && DequantizesItself(node, weights.input(0));
  return stays_quantized ? weights.input(0) : weights;
}

}  // namespace hb::opencl
