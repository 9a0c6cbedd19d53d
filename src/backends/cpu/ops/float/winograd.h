// fp32 3x3 convolutions by Winograd's F(2x2, 3x3) and F(4x4, 3x3), which trade multiplications for transforms.
#pragma once

#include "backends/cpu/ops/float/epilogue.h"

namespace hb::cpu {

// Whether `layer` is a dense 3x3 convolution with constant weights that Winograd's method can compute.
bool SuitsWinograd(Value layer);
// Adds a step for such a layer and its epilogue. It uses a direct convolution if that is expected to be faster.
void EmitWinograd(const EpilogueMatch& match, PlanBuilder& builder);

}  // namespace hb::cpu
