// A model asks for float64 because float32 is not enough, so it is never computed in a narrower type. Only our CPU
// backend has it.
#pragma once

#include "passes/legalize/legalize.h"

namespace hb {

inline Refusal NoFloat64() { return {RefusalKind::kFloat64, "this backend has no float64"}; }

// Whether the node or an operand is float64.
bool TouchesFloat64(Value node);
// Wraps `rules` so that they leave alone every node that touches float64.
Rewrites ExceptOnFloat64(Rewrites rules);
// Whether RefuseFloat64 would refuse a node.
bool ComputesInFloat64(const Graph& graph);
// Prepares a graph for a backend without float64. If the type occurs only in casts to or from another float at the
// graph's boundary, those inputs and outputs become float32, and the caller converts them. Otherwise the nodes that
// compute with it are reported to `context.refuse`.
void RefuseFloat64(Graph& graph, const PassContext& context);

}  // namespace hb
