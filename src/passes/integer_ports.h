// The types in which int64 inputs and outputs reach HTP.
#pragma once

#include "ir/graph.h"

namespace hb {

// Computes int64 as int32. HTP's casts between the two pass through float32 for all but small tensors, so the caller
// must convert an input or an output that may need more than 24 bits. The others, such as token ids and masks, keep
// their type and are cast in the graph, so that a context binary has the model's own inputs and outputs.
void NarrowInt64ForHtp(Graph& graph);

}  // namespace hb
