// The selectors for fp32 nodes. plan/selector.h says what a selector is, and select.cc gives their order.
#pragma once

#include "backends/cpu/plan/selector.h"

namespace hb::cpu {

// Takes the second MatMul of an attention, and absorbs the rest of it.
Emit SelectAttention(Value node, Selection& selection);
// Takes a kAttention.
Emit SelectCachedAttention(Value node, Selection& selection);
// Takes a convolution or a MatMul with constant weights, elementwise nodes, or such a layer with the elementwise nodes
// after it.
Emit SelectLayerOrElementwise(Value node, Selection& selection);
// Takes any other MatMul, such as one of two computed operands.
Emit SelectMatMul(Value node, Selection& selection);
// Each of these takes a single node. Resizing must be bilinear, and a softmax along the last axis.
Emit SelectPool(Value node, Selection& selection);
Emit SelectResize(Value node, Selection& selection);
Emit SelectNorm(Value node, Selection& selection);
Emit SelectSoftmax(Value node, Selection& selection);
Emit SelectReduce(Value node, Selection& selection);
Emit SelectArgExtreme(Value node, Selection& selection);
Emit SelectTopK(Value node, Selection& selection);

// Whether the result and all operands are fp32.
inline bool IsAllFloat(Value node) {
  const auto is_float = [](Value value) { return value.dtype() == DType::kFloat32; };
  return is_float(node) && std::all_of(node->inputs.begin(), node->inputs.end(), is_float);
}

}  // namespace hb::cpu
