// The selectors that select.cc lists.
#pragma once

#include "backends/cpu/plan/selector.h"

namespace hb::cpu {

Emit SelectAttention(Value node, Selection& selection);
// Elementwise nodes, a convolution or a product with constant weights, or the first as the tail of the second.
Emit SelectLayerOrElementwise(Value node, Selection& selection);
// A product of two computed operands.
Emit SelectMatMul(Value node, Selection& selection);
Emit SelectPool(Value node, Selection& selection);
Emit SelectResize(Value node, Selection& selection);
Emit SelectNorm(Value node, Selection& selection);
Emit SelectSoftmax(Value node, Selection& selection);
Emit SelectReduce(Value node, Selection& selection);

// Whether the result and all operands are fp32.
inline bool IsAllFloat(Value node) {
  const auto is_float = [](Value value) { return value.dtype() == DType::kFloat32; };
  return is_float(node) && std::all_of(node->inputs.begin(), node->inputs.end(), is_float);
}

}  // namespace hb::cpu
