// The quantized layers, which are the nodes that can take an epilogue. Each kind has a test and a selector. The
// selector is given a match whose source passed the test, and returns null to decline.
#pragma once

#include "backends/cpu/ops/quantized/epilogue.h"
#include "backends/cpu/plan/selector.h"

namespace hb::cpu::quantized {

// A convolution, or a MatMul with one matrix of 8-bit weights. The selector declines int32 weights that fit no byte.
bool IsConvOrWeightMatMul(Value node);
Emit SelectLinear(const QEpilogueMatch& match, Selection& selection);
// SelectLinear tries this first. It declines unless the layer is a depthwise convolution.
Emit SelectDepthwise(const QEpilogueMatch& match, Selection& selection);
// SelectLinear tries this second. It declines if Winograd's method would not gain, or could not be exact.
Emit SelectWinograd(const QEpilogueMatch& match, Selection& selection);

// A MatMul of batches of matrices, or one with 16 bits on the right. The selector also absorbs an attention that ends
// in it.
bool IsBatched(Value node);
Emit SelectBatched(const QEpilogueMatch& match, Selection& selection);

// An AvgPool, or a ReduceMean over the axes just before the last.
bool IsAverage(Value node);
Emit SelectAverage(const QEpilogueMatch& match, Selection& selection);

// A Softmax, a LayerNorm or an RmsNorm along the last axis.
bool IsRowwise(Value node);
Emit SelectRowwise(const QEpilogueMatch& match, Selection& selection);

// An fp32 BlockMatMul with constant weights.
bool IsBlockMatMul(Value node);
Emit SelectBlockMatMul(const QEpilogueMatch& match, Selection& selection);

// Max pooling takes no epilogue, because it only picks among the quantized values.
bool IsMaxPool(Value node);
Emit SelectMaxPool(Value node);
// Takes quantized elementwise nodes that follow no layer.
Emit SelectElementwise(Value node, Selection& selection);

// Chooses a kernel's label: `wide` if `value` has 16 bits, and otherwise `narrow`.
inline const char* LabelByWidth(Value value, const char* narrow, const char* wide) {
  return SizeOf(value.dtype()) == 2 ? wide : narrow;
}

}  // namespace hb::cpu::quantized
