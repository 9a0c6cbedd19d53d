// A line of elementwise nodes that one Pipeline runs, after a layer or alone.
#pragma once

#include "backends/cpu/ops/quantized/table.h"

namespace hb::cpu::quantized {

// A node, and which of its inputs the line comes in by.
struct EpilogueLink {
  Value node;
  int side;

  // The other input if it is a tensor, else null.
  Value operand() const;
};

// result = table(links(source))
struct QEpilogueMatch {
  Value source, result;
  std::vector<EpilogueLink> links;
  Values reshapes;  // among the links; they keep the last axis
  TableRegion table;

  // Whether a row and a column of the result are enough to find each operand's element.
  bool FollowsRows() const;
  // Adds all the nodes from the source on, but for the result.
  void AddNodesTo(Values& nodes) const;
};

// The tail from a node that `is_source` accepts to `node`, which may be that source. Nothing else uses the nodes
// before `node`. Pipelines keep room for one more stage.
std::optional<QEpilogueMatch> MatchQEpilogue(Value node, bool (*is_source)(Value));
// The longest tail of quantised nodes that ends in `node`. Its source is an ordinary tensor, which may broadcast.
std::optional<QEpilogueMatch> MatchStandaloneQEpilogue(Value node);

}  // namespace hb::cpu::quantized
