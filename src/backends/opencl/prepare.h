// The first pass of the OpenCL backend, which leaves a graph in the forms that have kernels.
#pragma once

#include "ir/graph.h"

namespace hb::opencl {

// Rewrites the graph so that every node has a kernel. Afterwards, only Quantize, Dequantize and operators that move
// data touch a quantized tensor. The weights of MatMuls and convolutions are the only constants that are still
// dequantized.
void Prepare(Graph& graph);

}  // namespace hb::opencl
