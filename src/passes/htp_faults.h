// Routes round nodes that HTP accepts and then crashes on, cannot compile or gets wrong.
#pragma once

#include "passes/rules.h"

namespace hb {

// These make a node of the same operator that is safe, and must not be applied to it again. One for each operator.
Rewrites GuardHtpNumbers();  // htp_faults_numbers.cc
// These end by themselves.
Rewrites FitHtpConstants();
Rewrites AvoidHtpLayerFaults();  // htp_faults_layers.cc

}  // namespace hb
