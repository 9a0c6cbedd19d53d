// Decides which nodes share a kernel launch.
#pragma once

#include <optional>

#include "backends/common/attention.h"
#include "ir/graph.h"

namespace hb::opencl {

// The nodes of one launch: a kernel's own operator, and the elementwise nodes that it applies before it stores.
struct Fusion {
  Value root;                                   // the last node, whose value is stored
  Value head;                                   // the node that is not elementwise, or null
  Values chain;                                 // the elementwise nodes in order, all of the root's shape
  std::optional<backend::Attention> attention;  // set if `head` is the second MatMul of an attention
};

// Covers a prepared graph with fusions, in execution order. A node that takes no epilogue, such as a view or a Concat,
// is both the root and the head of its own.
std::vector<Fusion> FindFusions(const Graph& graph);

// Whether `node` only reads its operand with other strides, and so needs no kernel.
bool IsView(Value node);
// Whether `node` is a convolution with one filter for each channel.
bool IsDepthwise(Value node);
// Whether the GEMM kernel can take the constant `quantized` as input 1 of `node`, and dequantize it in registers.
bool DequantizesItself(Value node, Value quantized);
// The tensor that the kernel reads as input 1 of `node`. If that input dequantizes a constant for which
// DequantizesItself holds, it is that constant.
Value WeightsOf(Value node);

}  // namespace hb::opencl
