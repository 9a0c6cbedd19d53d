// ONNX marks quantized work by Quantize and Dequantize nodes around float operators. These rules fold them into the
// types of the operators' inputs and outputs, as QNN wants it.
#pragma once

#include "ir/quantized.h"
#include "ir/rewrite.h"

namespace hb {

// For operators of every kind. What does not fit the pattern stays in float.
Rewrites FoldQuantization();
// For a backend whose activations are floats: only the weights of convolutions and matmuls stay quantized.
Rewrites FoldWeightQuantization();
// Turns the dequantization of a constant, which the rules above have left over, into a float constant.
Rewrite DequantizeConstants();
// Dynamic quantization multiplies integers and scales the result. This computes that in floats, for a backend without a
// fast integer matmul. dynamic.cc
Rewrite ScaleIntegerMatMuls();

}  // namespace hb
