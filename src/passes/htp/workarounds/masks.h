// Room for the sums in which an attention mask takes part.
#pragma once

#include "ir/graph.h"

namespace hb {

// A mask of fp16's lowest number overflows when a score is added to it, and from v79 on HTP's overflow can give NaN or
// infinity. So in the operand of each float softmax, masks are made smaller, until all that are added together leave a
// quarter of the range free. Their weights are still zero. So are several masks before a maximum, an exponential or a
// sigmoid. The graph's constants must be within fp16's range already.
void LeaveRoomBelowMasks(Graph& graph);

}  // namespace hb
