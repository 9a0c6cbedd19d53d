// The first pass of the CPU backend, which leaves a graph in the forms that its selectors take.
#pragma once

#include "backends/cpu/kernels/machine.h"
#include "ir/graph.h"

namespace hb::cpu {

// Rewrites whatever no selector takes. fp16 becomes fp32 inside the graph, a quantized node without an integer step is
// computed on dequantized values, and a primitive without a kernel is expanded into simpler ones.
void Prepare(Graph& graph, const Machine& machine);

}  // namespace hb::cpu
