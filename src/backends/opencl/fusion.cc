#include "backends/opencl/fusion.h"

#include <map>

#include "ir/op_table.h"

namespace hb::opencl {
namespace {

using enum Op;

// OpenCL promises 1,024 bytes of arguments, and an operand takes 32. These keep the largest kernel within that.
constexpr size_t kMaxChainOperands = 12;
constexpr size_t kMaxScoringNodes = 4;
constexpr size_t kMaxChainNodes = 24;
// Fused attention keeps a query and its result in private memory. With few queries it has too little to run at once,
// and the scores that it would save are few.
constexpr int64_t kMaxFeatures = 256;
constexpr int64_t kMinQueries = 8;

bool TakesEpilogue(Value node) {
  return !node->inputs.empty() && !IsView(node) && !node.is(kConcat) && !node.is(kPad) && !node.is(kScatterElements) &&
         !node.is(kScatterNd) && !node.is(kTopKIndices) && !node.is(kCumSum);
}

std::optional<backend::Attention> AttentionEndingIn(Value head) {
  if (!head.is(kMatMul) || head.dim(-2) < kMinQueries || head.dim(-1) > kMaxFeatures) return std::nullopt;
  std::optional<backend::Attention> found = backend::MatchAttention(head, [](Value) { return true; });
  // Weighting needs the finished softmax, which one pass never has.
  const bool fits = found && found->weighting.empty() && found->scoring.size() <= kMaxScoringNodes &&
                    found->queries.dim(-1) <= kMaxFeatures;
  return fits ? found : std::nullopt;
}

// Takes in each node that only the group uses, latest first, so that all of a node's users are seen before it.
Group Grow(Value root, const std::vector<int>& positions) {
  Group group{root};
  if (!Has(root.op(), kElementwise)) return {root, root};
  struct Candidate {
    Value node;
    int uses = 0;
  };
  std::map<int, Candidate, std::greater<>> frontier{{positions[root->id], {root, root->uses}}};
  size_t operands = 0;
  while (!frontier.empty()) {
    const auto [node, uses] = frontier.begin()->second;
    frontier.erase(frontier.begin());
    const bool is_private = uses == node->uses && node.shape() == root.shape();
    const bool has_room = group.chain.size() < kMaxChainNodes && operands + frontier.size() + 3 <= kMaxChainOperands;
    if (is_private && Has(node.op(), kElementwise) && has_room) {
      group.chain.push_back(node);
      if (node.is(kQuantize) || node.is(kDequantize)) operands += 2;
      for (Value input : node->inputs)
        ++frontier.try_emplace(positions[input->id], Candidate{input}).first->second.uses;
    } else if (is_private && !Has(node.op(), kElementwise) && TakesEpilogue(node) && !group.head) {
      group.head = node;
    } else {
      ++operands;
    }
  }
  std::reverse(group.chain.begin(), group.chain.end());
  return group;
}

// What the group reads from memory.
Values OperandsOf(const Group& group) {
  Values inside = group.chain, operands;
  if (group.head) inside.push_back(group.head);
  if (group.attention) inside.insert(inside.end(), group.attention->absorbed.begin(), group.attention->absorbed.end());
  for (Value node : inside) {
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      Value input = i == 1 ? WeightsOf(node) : node.input(i);
      if (std::find(inside.begin(), inside.end(), input) == inside.end()) operands.push_back(input);
    }
  }
  return operands;
}

}  // namespace

std::vector<Group> FormGroups(const Graph& graph) {
  const Values order = graph.Order();
  std::vector<int> positions(graph.size());
  for (size_t i = 0; i < order.size(); ++i) positions[order[i]->id] = static_cast<int>(i);
  std::vector<bool> stored(graph.size());
  for (Value output : graph.outputs) stored[output->id] = true;

  std::vector<Group> groups;
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    if (!stored[(*node)->id] || node->is_constant()) continue;
    Group& group = groups.emplace_back(Grow(*node, positions));
    group.attention = AttentionEndingIn(group.head);
    for (Value operand : OperandsOf(group)) stored[operand->id] = true;
  }
  std::reverse(groups.begin(), groups.end());
  return groups;
}

bool IsView(Value node) { return node.is(kReshape) || node.is(kTranspose) || node.is(kSlice) || node.is(kTile); }

bool IsDepthwise(Value node) {
  return node.is(kConv) && node.input(1).dim(2) == 1 && node.attrs().Int(Key::kGroup) == node.dim(3);
}

bool DequantisesItself(Value node, Value stored) {
  if (!(node.is(kMatMul) || (node.is(kConv) && !IsDepthwise(node))) || SizeOf(stored.dtype()) > 2) return false;
  const int columns = stored.rank() - (node.attrs().Int(Key::kTransposeB) ? 2 : 1);
  return !stored.quant()->per_axis() || stored.quant()->axis == columns;
}

Value WeightsOf(Value node) {
  Value weights = node.input(1);
  const bool stays_stored =
      weights.is(kDequantize) && weights.input(0).is_constant() && DequantisesItself(node, weights.input(0));
  return stays_stored ? weights.input(0) : weights;
}

}  // namespace hb::opencl
