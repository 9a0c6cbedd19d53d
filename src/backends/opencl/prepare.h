#pragma once

#include "ir/graph.h"

namespace hb::opencl {

// Spells the graph in the forms that have kernels. Afterwards only Quantize, Dequantize and operators that move stored
// values touch a quantised tensor, and the weights of a product are the only constants that are still dequantised.
void Prepare(Graph& graph);

}  // namespace hb::opencl
