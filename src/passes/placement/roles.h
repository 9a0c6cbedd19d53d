// Tensors whose values are not ordinary numbers: masks, and indices.
#pragma once

#include "passes/placement/intervals.h"

namespace hb {

// Floats beyond this count as having left fp16's range. It is a little short of the end, where fp16 saturates.
inline constexpr double kFp16Limit = 65000;

// By node id, whether the tensor may hold a mask: a huge number that is only there to hide an element from a softmax, a
// maximum or the like, and so does its job even where fp16 cuts it short.
std::vector<bool> FindMasks(const Graph& graph, const Values& order, const std::vector<Interval>& intervals);

// The sizes of the axes that the node's second operand indexes: one, or one for each part of an index tuple. Empty if
// the node takes no indices.
Ints IndexedSizes(Value node);

}  // namespace hb
