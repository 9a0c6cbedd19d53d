// Routes round nodes that HTP accepts and then crashes on, cannot compile or gets wrong.
#pragma once

#include "passes/htp/common.h"
#include "passes/legalize/legalize.h"

namespace hb {

// All of the rules below that apply while a graph is legalized, in their order.
Rewrites AvoidHtpFaults();

// These make a node of the same operator that is safe, and must not be applied to it again. Only the first that
// applies to a node does.
Rewrites GuardHtpNumbers();   // numbers.cc
Rewrites GuardHtpIntegers();  // integers.cc
Rewrites GuardHtpRanges();    // ranges.cc
Rewrite GuardHtpIndices();    // movement.cc
// These end by themselves.
Rewrites FitHtpConstants();
// For a graph as imported. A Clip's bound at the end of float32's range only stops infinities, which HTP does not have.
Rewrite OpenLargestBounds();
Rewrites AvoidHtpQuantizedFaults();
Rewrites AvoidHtpIntegerFaults();
Rewrites AvoidHtpMovementFaults();
Rewrites AvoidHtpLayerFaults();  // layers.cc

inline bool IsFloatOrQuantized(Value x) { return IsFloat(x.dtype()) || x.quant(); }
// The indices of a gather or a scatter, all counted from the start.
Value WrappedIndices(Value node);
// The lowest value that HTP can hold in the type of `x`, as a scalar.
Value Least(Value x);
// The same values, through an operator that the compiler does not look behind.
Value Fence(Value x);

}  // namespace hb
