#pragma once

#include "backends/cpu/kernels/machine.h"
#include "ir/graph.h"

namespace hb::cpu {

// Respells what no selector takes: fp16 becomes fp32 inside the graph, a quantised node without an integer step is
// computed on real values, and a primitive without a kernel is expanded.
void Prepare(Graph& graph, const Machine& machine);

}  // namespace hb::cpu
