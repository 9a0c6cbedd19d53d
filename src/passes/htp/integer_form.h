// Computing floats in quantized integers, for an NPU that has no floats. The model gives no range for the values
// between a Dequantize and a Quantize, so their ranges are derived from those of the operands, and they are held in 16
// bits.
#pragma once

#include "ir/graph.h"

namespace hb {

// The floats `real`, quantized to the per-tensor type `result`, by nodes that are all quantized. Null if `real` does
// not follow from quantized tensors and constants, or if the roundings on the way could add up to more than one level
// of an 8-bit result or 128 of a 16-bit one, which is what the NPU's own 16-bit operators are good to.
Value IntegerForm(Value real, const Element& result);

// The unsigned type of `dtype`'s size with the finest scale that holds zero, `low` and `high`.
Element TypeHolding(double low, double high, DType dtype = DType::kUInt16);
// `x` in 16 bits, with the same values.
Value Widened(Value x);

}  // namespace hb
