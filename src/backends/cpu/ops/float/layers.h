// Chooses the algorithm for an fp32 "layer", which is a node that can take an epilogue (epilogue.h).
#pragma once

#include "backends/cpu/ops/float/epilogue.h"

namespace hb::cpu {

// Whether `node` is an fp32 convolution, or an fp32 MatMul with one constant matrix on the right.
bool IsLayer(Value node);
// Whether `node` is a pooling, or an fp32 convolution that is depthwise or has narrow groups. Their kernels cannot add
// a residual.
bool IsWindowOp(Value node);
// Takes a layer or a pooling with its epilogue: as the end of a chain, a WindowOp, Winograd's method or a GEMM.
Emit SelectLayer(EpilogueMatch match, Selection& selection);

}  // namespace hb::cpu
