// Fusion: which nodes share a kernel.
#pragma once

#include <optional>

#include "backends/common/attention.h"
#include "ir/graph.h"

namespace hb::opencl {

// A kernel's own work, and the elementwise nodes that it applies to each result before it stores it.
struct Fusion {
  Value root;                                   // what is stored
  Value head;                                   // the node that is not elementwise, if there is one
  Values chain;                                 // each after its inputs, and of the root's shape
  std::optional<backend::Attention> attention;  // that ends in `head`
};

// The work of a prepared graph, in order. A node that computes nothing, such as a view or a Concat, is a group's root
// and head.
std::vector<Fusion> FindFusions(const Graph& graph);

// Whether the node only reads its operand in another order.
bool IsView(Value node);
// A convolution with one filter for each channel.
bool IsDepthwise(Value node);
// Whether the product kernel can take this quantised constant as operand 1 of `node`.
bool DequantizesItself(Value node, Value quantized);
// That constant, if operand 1 is the dequantisation of one; else operand 1.
Value WeightsOf(Value node);

}  // namespace hb::opencl
