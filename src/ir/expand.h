// Decompositions of primitives into simpler ones: the `expand` column of the operator table. Each function takes a node
// that is not quantized, and returns an equivalent value in the same graph.
#pragma once

#include "ir/graph.h"

namespace hb::expand {

Value Abs(Value node);
Value Neg(Value node);
Value Sign(Value node);
Value Rsqrt(Value node);
Value Asin(Value node);
Value Erf(Value node);
Value Relu(Value node);
Value Gelu(Value node);
Value HardSwish(Value node);
Value Softplus(Value node);
Value Elu(Value node);
Value Clip(Value node);
Value IsNan(Value node);
Value Fmod(Value node);
Value MinOrMax(Value node);
Value Prelu(Value node);
Value Pad(Value node);
Value GatherElements(Value node);
Value GatherNd(Value node);
Value SpaceToDepth(Value node);
Value DepthToSpace(Value node);
Value LogSoftmax(Value node);
Value Norm(Value node);
Value GroupNorm(Value node);
Value TransposeConv(Value node);
Value ResizeBilinear(Value node);
Value ResizeNearest(Value node);
Value GridSample(Value node);
Value Lrn(Value node);
Value BlockMatMul(Value node);

}  // namespace hb::expand
