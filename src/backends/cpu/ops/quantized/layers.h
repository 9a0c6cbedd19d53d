// The layers that end in a Pipeline. For each kind, a test and a selector, which takes a tail whose source passed it.
#pragma once

#include "backends/cpu/ops/quantized/epilogue.h"
#include "backends/cpu/plan/selector.h"

namespace hb::cpu::quantized {

// A convolution, or a product with one matrix of 8-bit weights. It declines int32 weights that are too large.
bool IsConvOrWeightMatMul(Value node);
Emit SelectLinear(const QEpilogueMatch& match, Selection& selection);
// Null if the layer, which is linear, does not treat each channel alone.
Emit SelectDepthwise(const QEpilogueMatch& match, Selection& selection);
// Null if Winograd's method would not pay, or could not be exact.
Emit SelectWinograd(const QEpilogueMatch& match, Selection& selection);

// A product of stacks of matrices, or with 16 bits on the right; and attention that ends in one.
bool IsBatched(Value node);
Emit SelectBatched(const QEpilogueMatch& match, Selection& selection);

// AvgPool, and ReduceMean over neighbouring axes.
bool IsAverage(Value node);
Emit SelectAverage(const QEpilogueMatch& match, Selection& selection);

// Softmax and the norms, along the last axis.
bool IsRowwise(Value node);
Emit SelectRowwise(const QEpilogueMatch& match, Selection& selection);

bool IsBlockMatMul(Value node);
Emit SelectBlockMatMul(const QEpilogueMatch& match, Selection& selection);

// These two take no tail.
bool IsMaxPool(Value node);
Emit SelectMaxPool(Value node);
Emit SelectElementwise(Value node, Selection& selection);

// The label for the width of `value`.
inline const char* LabelByWidth(Value value, const char* narrow, const char* wide) {
  return SizeOf(value.dtype()) == 2 ? wide : narrow;
}

}  // namespace hb::cpu::quantized
