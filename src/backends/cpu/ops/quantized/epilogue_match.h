// Finds the elementwise nodes that one PostOps can run: the epilogue of a quantized layer, or a chain with no layer.
#pragma once

#include "backends/cpu/ops/quantized/table.h"

namespace hb::cpu::quantized {

// One node of the chain. The value from the node before is its input number `side`.
struct EpilogueLink {
  Value node;
  int side;

  // The node's other input if that is a tensor. Null if it is a scalar constant, or if there is none.
  Value operand() const;
};

// A source and the nodes after it: result = table(links(source)). The links and the table may each be empty.
struct QEpilogueMatch {
  Value source, result;
  std::vector<EpilogueLink> links;
  Values reshapes;  // Reshapes between the links; they keep the last axis
  TableRegion table;

  // Whether a row and a column of the result are enough to find each operand's element.
  bool FollowsRows() const;
  // Appends all nodes of the match but `result` to `nodes`. That includes the source.
  void AddNodesTo(Values& nodes) const;
};

// Matches the chain from a node that `is_source` accepts to `node`, which may be that source itself. Nothing outside
// the match reads the nodes before `node`. The match leaves room for one more post-op, which attention needs.
std::optional<QEpilogueMatch> MatchQEpilogue(Value node, bool (*is_source)(Value));
// Matches the longest chain of quantized nodes that ends in `node`. Its source is a tensor in memory, and may
// broadcast.
std::optional<QEpilogueMatch> MatchStandaloneQEpilogue(Value node);

}  // namespace hb::cpu::quantized
