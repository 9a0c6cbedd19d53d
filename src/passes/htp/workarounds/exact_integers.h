// HTP moves some integers through float32, which is exact only up to 2^24. These passes protect the integers whose
// every bit may count, and leave indices and masks alone.
#pragma once

#include "ir/graph.h"

namespace hb {

// Computes int64 as int32. HTP's casts between the two pass through float32 for all but small tensors. So an input or
// an output that may need more than 24 bits becomes int32, and the caller must convert it. The others, such as token
// ids and masks, keep their type and are cast in the graph, so that a context binary has the model's own inputs and
// outputs.
void NarrowInt64ForHtp(Graph& graph);

// HTP may round computed integers in a Reshape, a Concat or a Tile. This applies each such node to the high bits and to
// the low bits separately, and adds the two results. Call it once the graph is otherwise ready for the backend.
void MoveIntegersInHalves(Graph& graph);

}  // namespace hb
