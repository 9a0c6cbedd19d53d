// A rule for each primitive. It makes the outline's node from its padded operands, so that the true elements of the
// result are what the node gives at each sample's sizes. One that cannot do so refuses the node.
#pragma once

#include "padding/padder.h"

namespace hb::padding {

// In rules_elementwise.cc.
Padded PadElementwise(Padder& p, Value node);
// Gives the operands one layout along each axis of `node` but those `skipped`, as they broadcast to it. Returns the
// result, as yet without a value.
Padded Align(Padder& p, Value node, std::span<Padded> operands, AxisSet skipped = 0);

// In rules_movement.cc.
Padded PadReshape(Padder& p, Value node);
Padded PadTranspose(Padder& p, Value node);
Padded PadSlice(Padder& p, Value node);
Padded PadConcat(Padder& p, Value node);
Padded PadTile(Padder& p, Value node);
Padded PadBorder(Padder& p, Value node);
Padded PadBlocks(Padder& p, Value node);

// In rules_indexing.cc.
Padded PadGather(Padder& p, Value node);
Padded PadGatherEach(Padder& p, Value node);
Padded PadScatter(Padder& p, Value node);

// In rules_axes.cc.
Padded PadReduction(Padder& p, Value node);
Padded PadCumSum(Padder& p, Value node);
Padded PadTopK(Padder& p, Value node);
Padded PadSoftmax(Padder& p, Value node);
Padded PadNorm(Padder& p, Value node);

// In rules_layers.cc.
Padded PadWindows(Padder& p, Value node);
Padded PadTransposeConv(Padder& p, Value node);
Padded PadResize(Padder& p, Value node);
Padded PadMatMul(Padder& p, Value node);
Padded PadAcrossLastAxis(Padder& p, Value node);

// The values of the node's operands, with `first` in place of the first. Refuses the node if another is padded.
Values WithWeights(const Padder& p, Value node, Value first);

}  // namespace hb::padding
