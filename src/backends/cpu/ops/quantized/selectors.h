// The entry to the steps that compute on quantized integers. Prepare rewrites a quantized node that they cannot take to
// run on dequantized values.
#pragma once

#include "backends/cpu/plan/selector.h"

namespace hb::cpu::quantized {

// Whether Select has an integer step for `node`, so that Prepare should leave it as it is.
bool CanSelect(Value node, const Machine& machine);

// A quick test for the nodes that Decompose might rewrite.
bool MayDecompose(Value node);
// Rewrites such a node in a form that Select takes, or returns null.
Value Decompose(Value node);

// The selector for all integer steps. It must come before the float selectors, which also take quantized elementwise
// nodes.
Emit Select(Value node, Selection& selection);

}  // namespace hb::cpu::quantized
