// ONNX marks quantized work by Quantize and Dequantize nodes around float operators. These rules fold them into the
// types of the operators' inputs and outputs, as QNN wants it.
#pragma once

#include "ir/quantized.h"
#include "ir/rewrite.h"

namespace hb {

// Makes Quantize(op(Dequantize(a), ...)) one operator on quantized tensors, for operators of every kind. What does not
// fit that pattern stays in float.
Rewrites FoldQuantization();
// For a backend whose activations are floats: only the weights of convolutions and matmuls stay quantized.
Rewrites FoldWeightQuantization();
// Turns the dequantization of a constant, which the rules above have left over, into a float constant.
Rewrite DequantizeConstants();

// Moves a Dequantize past the nodes that only move values. Both sets of folding rules include this.
Rewrite DequantizeLate();
// Dynamic quantization multiplies integers and scales the result. This rule computes the same in floats, for a backend
// without a fast integer matmul. See dynamic.cc.
Rewrite ScaleIntegerMatMuls();

}  // namespace hb
