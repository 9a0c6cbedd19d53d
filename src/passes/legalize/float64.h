// A model asks for float64 because float32 is not enough, so it is never computed in a narrower type. Only our CPU
// backend has it.
#pragma once

#include "passes/legalize/legalize.h"

namespace hb {

inline Refusal NoFloat64() { return {RefusalKind::kFloat64, "this backend has no float64"}; }

// Whether the node or an operand is float64.
bool TouchesFloat64(Value node);
// The same rules, which leave such nodes alone.
Rewrites ExceptOnFloat64(Rewrites rules);
// For a backend without the type. Casts between float64 and another float at the boundary are left to the caller, who
// converts those inputs and outputs. Every other node that touches float64 is refused.
void RefuseFloat64(Graph& graph, const PassContext& context);

}  // namespace hb
