// Steps that compute on stored integers. A quantised node that they do not take runs on its real values.
#pragma once

#include "backends/cpu/plan/selector.h"

namespace hb::cpu::quantized {

// Whether Prepare should leave the node as it is, because Select will take it.
bool CanSelect(Value node, const Machine& machine);

// Whether Respell may have a better form of the node.
bool MayDecompose(Value node);
// The node in terms that Select takes, or null.
Value Decompose(Value node);

// The first selector that each node is offered to.
Emit Select(Value node, Selection& selection);

}  // namespace hb::cpu::quantized
