// Interval arithmetic over a whole graph: bounds that each tensor keeps, whatever the inputs are.
#pragma once

#include <span>

#include "passes/htp/bounds.h"

namespace hb {

inline double Magnitude(const Interval& interval) { return std::max(interval.high, -interval.low); }

// Bounds on the node's result, if its operands lie within `operands`. The weights of a layer are not looked at, so its
// result is bounded only by its type. The bounds of a quantized tensor are dequantized.
Interval IntervalOf(Value node, std::span<const Interval> operands);
// By node id, for the nodes of `order`, in which each comes after its operands.
std::vector<Interval> ProveIntervals(const Values& order);

}  // namespace hb
