// Covers a graph with fusions. From the outputs backwards, each node that is not yet covered is offered to the
// selectors in turn, and the one that takes it may absorb nodes above it. Then the fusions add their steps, forwards.
#pragma once

#include "backends/cpu/plan/builder.h"

namespace hb::cpu {

// Adds a fusion's steps. It reads operands through the builder, and writes or aliases the node that was offered.
using Emit = std::function<void(PlanBuilder& builder)>;

struct Selection {
  const Machine& machine;
  WeightStore& weights;
  // Nodes whose work the fusion does too. Nothing outside it may use them. A selector that declines adds none.
  Values absorbed;
};

// Returns null to decline.
using Selector = Emit (*)(Value node, Selection& selection);

}  // namespace hb::cpu
