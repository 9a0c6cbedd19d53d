// What can be proved about the values of a tensor from the few nodes behind it.
#pragma once

#include "ir/graph.h"

namespace hb {

struct Interval {
  double low, high;
};

// The real values that a per-tensor quantised element can hold.
Interval RangeOf(const Element& element);

// For integers.
bool IsNeverNegative(Value x, int depth = 6);
// No value of these floats is below it. Minus infinity if nothing is known.
double LowerBound(Value x, int depth = 6);
// No value of these half floats is larger in size. Infinity if nothing is known.
double Reach(Value x, int depth = 4);

}  // namespace hb
