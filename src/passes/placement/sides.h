// Deciding, for each node of a prepared graph, whether the host or the backend runs it, and in which piece.
#pragma once

#include "passes/placement/placement.h"
#include "passes/placement/roles.h"

namespace hb {

// What is known of a prepared graph before it runs. The vectors are by node id.
struct GraphFacts {
  explicit GraphFacts(const Graph& graph);

  Values order;
  std::vector<NodeKey> keys;
  std::vector<Interval> intervals;
  std::vector<bool> is_mask;
};

// Nodes that are on the host for one reason.
struct HostPart {
  Refusal why;
  Values nodes;
};

struct Sides {
  // By node id. Pieces run in the order of their numbers: even ones on the host, and odd ones on the backend. Inputs
  // and constants have 0.
  std::vector<int> pieces;
  std::vector<HostPart> host_parts;

  bool IsOnBackend(Value node) const { return pieces[node->id] % 2 == 1; }
};

// The host gets the values that fp16 cannot hold by their nature, float64, the mends, and whatever is left between
// those that is too small to repay a call to the backend.
Sides ChooseSides(const Graph& graph, const GraphFacts& facts, const Placement& placement);

// The names of the ONNX nodes behind these nodes, each once.
std::vector<std::string> NamesOfNodes(const Values& nodes);

}  // namespace hb
