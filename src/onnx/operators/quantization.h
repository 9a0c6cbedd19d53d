// Quantizing and dequantizing, for the importers. Where the scales are constants the IR carries them as a Quant, which
// passes can fold into operators. Any other case is decomposed into plain arithmetic.
#pragma once

#include "onnx/import.h"

namespace hb::onnx {

// The quantization parameters of an ONNX node, which need not be constants.
struct Encoding {
  Value scale;
  Value zero_point;   // null for zero
  int64_t axis = 0;   // the axis that a vector of scales runs along
  int64_t block = 0;  // if not zero, the scales have the tensor's rank, and each serves this many indices of `axis`
};

// The scale at input `first` and the optional zero point after it.
Encoding EncodingAt(const Import& op, size_t first, int64_t axis = 0);
// Dequantizes `stored`. The result has the scale's type unless `dtype` is given.
Value DequantizeWith(Value stored, const Encoding& encoding, std::optional<DType> dtype = {});
// Quantizes `x` to `dtype`. `bits` is 2 or 4 for ONNX's packed integers, else 0.
Value QuantizeWith(Value x, const Encoding& encoding, DType dtype, int bits = 0);
// stored - zero_point, exactly, as int32. The scale is not used.
Value Centered(Value stored, const Encoding& encoding);

struct DynamicallyQuantized {
  Value steps, scale, zero_point;  // all floats; `steps` holds the levels minus the zero point
};
// ONNX's DynamicQuantizeLinear: quantizes `x` to the range of uint8, by its own minimum and maximum.
DynamicallyQuantized QuantizeDynamically(Value x);

}  // namespace hb::onnx
