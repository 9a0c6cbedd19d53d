// What can be proved about a tensor's values from the nodes that compute it, so that a workaround or a rewrite can tell
// whether it applies. `depth` is how many nodes back a function looks.
#pragma once

#include "ir/graph.h"

namespace hb {

struct Interval {
  double low, high;
};

// The range of dequantized values that a per-tensor quantized type can hold.
Interval RangeOf(const Element& element);

// Whether the integers `x` are known never to be negative.
bool IsNeverNegative(Value x, int depth = 6);
// A lower bound on the floats `x`. Minus infinity if nothing is known.
double LowerBound(Value x, int depth = 6);
// An upper bound on the magnitude of `x`, whose values are computed in fp16. Infinity if nothing is known.
double Reach(Value x, int depth = 4);

}  // namespace hb
