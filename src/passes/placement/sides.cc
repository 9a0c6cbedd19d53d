#include "passes/placement/sides.h"

#include <fmt/format.h>

#include <map>

#include "ir/op_table.h"
#include "ir/work.h"
#include "passes/legalize/float64.h"
#include "passes/placement/structure.h"

namespace hb {
namespace {

class SideChooser {
 public:
  SideChooser(const Graph& graph, const GraphFacts& facts) : graph_(graph), facts_(facts), is_on_host_(graph.size()) {}

  Sides Run(const Placement& placement) {
    const std::vector<std::string_view> exact = FindExactValues(graph_, facts_.order, facts_.intervals);
    for (Value node : facts_.order) {
      if (exact[node->id].empty()) continue;
      Move(node, {RefusalKind::kExactValues,
                  fmt::format("they compute {}, which need more than fp16's 11 bits", exact[node->id])});
    }
    if (ComputesInFloat64(graph_)) {
      for (Value node : facts_.order) {
        if (TouchesFloat64(node)) Move(node, NoFloat64());
      }
    }
    for (const Mend& mend : placement.mends) {
      const std::set<NodeKey> keys(mend.nodes.begin(), mend.nodes.end());
      for (Value node : facts_.order) {
        if (keys.contains(facts_.keys[node->id])) Move(node, mend.why);
      }
    }
    NumberPieces();
    if (!sides_.host_parts.empty() && !placement.is_trial) MoveSmallPieces();
    return std::move(sides_);
  }

 private:
  void Move(Value node, const Refusal& why) {
    if (node->inputs.empty() || is_on_host_[node->id]) return;
    is_on_host_[node->id] = true;
    const auto part = std::ranges::find(sides_.host_parts, why, &HostPart::why);
    (part == sides_.host_parts.end() ? sides_.host_parts.emplace_back(HostPart{why}) : *part).nodes.push_back(node);
  }

  // Each node goes into the first piece of its side that its operands allow, which makes the fewest pieces.
  void NumberPieces() {
    sides_.pieces.assign(graph_.size(), 0);
    for (Value node : facts_.order) {
      int& piece = sides_.pieces[node->id];
      for (Value input : node->inputs) piece = std::max(piece, sides_.pieces[input->id]);
      if (!node->inputs.empty() && (piece % 2 == 0) != is_on_host_[node->id]) ++piece;
    }
  }

  // A call to the NPU takes as long as about a million multiply-adds take on the host. A few calls are accepted for
  // much less, so that a small model stays where the user put it.
  void MoveSmallPieces() {
    constexpr double kWorthACall = 1e6, kSmallWork = 1e5, kSmallShare = 0.01;
    constexpr size_t kFewPieces = 16;
    std::map<int, double> work;
    double total = 0;
    for (Value node : facts_.order) {
      const bool only_moves = node.is(Op::kReshape) || node.is(Op::kTranspose);
      total += WorkOf(node).total();
      if (sides_.IsOnBackend(node)) work[sides_.pieces[node->id]] += only_moves ? 0 : WorkOf(node).total();
    }
    const double least = work.size() > kFewPieces ? kWorthACall : std::min(kSmallWork, total * kSmallShare);
    for (Value node : facts_.order) {
      if (!sides_.IsOnBackend(node) || work[sides_.pieces[node->id]] >= least) continue;
      Move(node, {RefusalKind::kFollowsNeighbor, "they lie beside nodes on the host, and are too small for a call"});
    }
    NumberPieces();
  }

  const Graph& graph_;
  const GraphFacts& facts_;
  std::vector<bool> is_on_host_;
  Sides sides_;
};

}  // namespace

GraphFacts::GraphFacts(const Graph& graph)
    : order(graph.Order()),
      keys(KeysOf(order)),
      intervals(ProveIntervals(order)),
      is_mask(FindMasks(graph, order, intervals)) {}

Sides ChooseSides(const Graph& graph, const GraphFacts& facts, const Placement& placement) {
  return SideChooser(graph, facts).Run(placement);
}

std::vector<std::string> NamesOfNodes(const Values& nodes) {
  // A change of layout carries the name of the layer that it was made for, which may well run elsewhere.
  const auto is_layout = [](Value node) { return node.is(Op::kTranspose) || node.is(Op::kReshape); };
  const bool has_others = !std::ranges::all_of(nodes, is_layout);
  std::set<int> origins;
  for (Value node : nodes) {
    if (!has_others || !is_layout(node)) origins.insert(node->origins.begin(), node->origins.end());
  }
  std::vector<std::string> names;
  names.reserve(origins.size());
  for (const int origin : origins) names.push_back((*nodes[0].graph().origin_names)[origin]);
  return names;
}

}  // namespace hb
