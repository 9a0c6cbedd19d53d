// The fp32 nodes that can take a tail, and the choice of their algorithms.
#pragma once

#include "backends/cpu/ops/float/epilogue.h"

namespace hb::cpu {

// A convolution, or a MatMul with one constant matrix on the right.
bool IsLayer(Value node);
bool IsPool(Value node);
// Like a pooling, its kernel adds no residual.
bool IsDepthwise(Value node);
Emit SelectLayer(EpilogueMatch match, Selection& selection);

}  // namespace hb::cpu
