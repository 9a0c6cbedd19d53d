// Routes round nodes that HTP accepts and then crashes on, cannot compile or gets wrong.
#pragma once

#include "passes/rules.h"

namespace hb {

// These make a node of the same operator that is safe, and must not be applied to it again. Only the first that
// applies to a node does.
Rewrites GuardHtpNumbers();   // htp_faults_numbers.cc
Rewrites GuardHtpIntegers();  // htp_faults_integers.cc
Rewrites GuardHtpRanges();    // htp_faults_ranges.cc
Rewrite GuardHtpIndices();    // htp_faults_movement.cc
// These end by themselves.
Rewrites FitHtpConstants();
// For a graph as imported. A Clip's bound at the end of float32's range only stops infinities, which HTP does not have.
Rewrite OpenLargestBounds();
Rewrites AvoidHtpQuantizedFaults();
Rewrites AvoidHtpIntegerFaults();
Rewrites AvoidHtpMovementFaults();
Rewrites AvoidHtpLayerFaults();  // htp_faults_layers.cc

inline bool IsFloatOrQuantized(Value x) { return IsFloat(x.dtype()) || x.quant(); }
// The indices of a gather or a scatter, all counted from the start.
Value WrappedIndices(Value node);
// The lowest value that HTP can hold in the type of `x`, as a scalar.
Value Least(Value x);
// The same values, through an operator that the compiler does not look behind.
Value Fence(Value x);

// An exact 1x1 convolution whose channel i is channel sources[i] of the real image `x`, or zero for -1. Up to this many
// channels it is much cheaper than a Gather.
inline constexpr int64_t kMaxPickedChannels = 1024;
Value PickChannels(Value x, const Ints& sources);

}  // namespace hb
