// Instruction selection: covers a graph with fusions, and turns them into the steps of a plan.
#pragma once

#include "backends/cpu/plan/plan.h"
#include "backends/cpu/plan/weight_store.h"

namespace hb::cpu {

// Fills the empty `plan` from `graph`, which must have been through Prepare.
//
// From the outputs backwards, each node that no fusion covers yet is offered to the selectors in turn. The selector
// that takes it may also absorb nodes that feed it. Then the fusions add their steps, from the inputs forwards.
void BuildPlan(const Graph& graph, WeightStore& weights, CpuPlan& plan);

}  // namespace hb::cpu
