// The selectors that take nodes of any element type. plan/selector.h says what a selector is.
#pragma once

#include "backends/cpu/plan/selector.h"

namespace hb::cpu {

// Takes Reshape, Transpose, Slice, Tile, Concat and most Pads.
Emit SelectMovement(Value node, Selection& selection);
// Takes Gather, and GatherElements along the last axis. Its step throws InvalidArgument for an index that is out of
// range.
Emit SelectGather(Value node, Selection& selection);
// Takes Add, Sub, Mul and the comparisons on int32 and int64.
Emit SelectIntegers(Value node, Selection& selection);
// Takes every node, and runs its reference kernel on one thread. It must come last among the selectors.
Emit SelectReference(Value node, Selection& selection);

// Whether `node` only moves elements, and can do so byte for byte, without a look at their quantization.
bool MovesRawValues(Value node);

}  // namespace hb::cpu
