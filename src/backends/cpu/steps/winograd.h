#pragma once

#include "backends/cpu/steps/tail.h"

namespace hb::cpu {

// Adds a 3x3 convolution by Winograd's method, and returns true, if the layer is one and would gain by it.
bool EmitWinograd(const Tail& tail, Builder& builder);

}  // namespace hb::cpu
