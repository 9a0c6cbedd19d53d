// Workarounds for the nodes that HTP accepts and then crashes on, cannot compile or gets wrong. Each rule replaces such
// a node by an equivalent that still runs on HTP, and its comment records the fault. Users cannot turn them off. Each
// needs a row in tests/cpp/passes/workarounds_test.cc.
#pragma once

#include "passes/htp/common.h"
#include "passes/legalize/legalize.h"

namespace hb {

// Every workaround that runs while a graph is legalized, in order: all of those below but OpenLargestBounds. The rules
// remember node ids, so call this again for each graph.
Rewrites AvoidHtpFaults(bool has_floats = true);

// Guards. Each makes a safe node of the same operator, which it would match again without end. So AvoidHtpFaults keeps
// all guards off the nodes of that operator that a guard has made, and only the first that applies to a node runs.
Rewrites GuardHtpNumbers();   // numbers.cc
Rewrites GuardHtpIntegers();  // integers.cc
Rewrites GuardHtpRanges();    // ranges.cc
Rewrite GuardHtpIndices();    // movement.cc
Rewrite GuardHtpTanh();       // activations.cc
// The rules from here on do not match their own results for ever, so they need no such protection.
Rewrites FitHtpConstants();  // numbers.cc
// Removes a Clip's bound at the end of float32's range. Such a bound only stops infinities, which HTP does not have.
// This rule has a pass of its own, before the others.
Rewrite OpenLargestBounds();         // numbers.cc
Rewrites AvoidHtpQuantizedFaults();  // quantized.cc
Rewrites AvoidHtpIntegerFaults();    // integers.cc
Rewrites AvoidHtpMovementFaults();   // movement.cc
Rewrites AvoidHtpWindowFaults();     // windows.cc
// These leave padded averages of floats to AvoidHtpWindowFaults, which must come first.
Rewrites AvoidHtpPaddingFaults();     // padding.cc
Rewrites AvoidHtpLayerFaults();       // layers.cc
Rewrites FitHtpBlocks();              // blocks.cc
Rewrites AvoidHtpActivationFaults();  // activations.cc
Rewrites AvoidHtpBroadcastFaults();   // broadcasts.cc

inline bool IsFloatOrQuantized(Value x) { return IsFloat(x.dtype()) || x.quant(); }
// Whether `x` has one scale, and is the result of a Quantize whose values have at most been moved since.
bool IsFreshlyQuantized(Value x);
// The indices of a gather or a scatter, with the axis's size added to the negative ones.
Value WrappedIndices(Value node);
// The lowest value that HTP can hold in the type of `x`, as a scalar.
Value Least(Value x);
// `x` unchanged, through a Max with the lowest value. HTP's compiler does not look through that operator, so it cannot
// merge the nodes on either side of it.
Value Fence(Value x);

}  // namespace hb
