// Routes round nodes that HTP accepts and then crashes on, cannot compile or gets wrong.
#pragma once

#include "passes/rules.h"

namespace hb {

// These make a node of the same operator that is safe, and must not be applied to it again. One for each operator.
Rewrites GuardHtpNumbers();  // htp_faults_numbers.cc
Rewrite GuardHtpClip();      // htp_faults_quantised.cc
// These end by themselves.
Rewrites FitHtpConstants();
// For a graph as imported. A Clip's bound at the end of float32's range only stops infinities, which HTP does not have.
Rewrite OpenLargestBounds();
Rewrites AvoidHtpQuantisedFaults();
Rewrites AvoidHtpLayerFaults();  // htp_faults_layers.cc

// An exact 1x1 convolution whose channel i is channel sources[i] of the real image `x`, or zero for -1. Up to this many
// channels it is much cheaper than a Gather.
inline constexpr int64_t kMaxPickedChannels = 1024;
Value PickChannels(Value x, const Ints& sources);

}  // namespace hb
