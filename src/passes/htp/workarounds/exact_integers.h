// HTP moves some integers through float32, which is exact only up to 2^24. These passes protect the integers whose
// every bit may count, and leave indices and masks alone.
#pragma once

#include "ir/graph.h"

namespace hb {

// Computes int64 as int32. HTP's casts between the two pass through float32 for all but small tensors, so the caller
// must convert an input or an output that may need more than 24 bits. The others, such as token ids and masks, keep
// their type and are cast in the graph, so that a context binary has the model's own inputs and outputs.
void NarrowInt64ForHtp(Graph& graph);

// A Reshape, a Concat or a Tile of computed integers may round them, so it moves their high and low bits apart. For a
// graph that is otherwise ready for the backend.
void MoveIntegersInHalves(Graph& graph);

}  // namespace hb
