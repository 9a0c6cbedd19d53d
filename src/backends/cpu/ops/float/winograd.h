#pragma once

#include "backends/cpu/ops/float/epilogue.h"

namespace hb::cpu {

// Whether the layer is a 3x3 convolution that Winograd's method can do.
bool SuitsWinograd(Value layer);
// Adds it by that method, or directly if that would be faster.
void EmitWinograd(const EpilogueMatch& match, PlanBuilder& builder);

}  // namespace hb::cpu
