// What a selector is. BuildPlan (select.h) offers each node to the selectors in turn, from the outputs backwards. A
// selector that takes the node may absorb nodes that feed it, and returns a function that adds the steps for them all.
#pragma once

#include "backends/cpu/plan/builder.h"

namespace hb::cpu {

// Adds a fusion's steps. It must read its operands through the builder, and Write or Alias the node that was offered.
using Emit = std::function<void(PlanBuilder& builder)>;

struct Selection {
  const Machine& machine;
  WeightStore& weights;
  // A selector appends here the other nodes whose work its fusion does. Nothing outside the fusion may read them. A
  // selector that declines must append none.
  Values absorbed;
};

// A selector returns null to decline the node.
using Selector = Emit (*)(Value node, Selection& selection);

}  // namespace hb::cpu
