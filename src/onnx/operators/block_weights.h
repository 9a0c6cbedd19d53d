// Products whose weights are a DequantizeLinear in blocks. They become a BlockMatMul, as MatMulNBits does, so that the
// weights stay narrow.
#pragma once

#include "onnx/import.h"

namespace hb::onnx {

// `x` times the matrix at input `index` of `op`, or times its transpose. Null unless that input is a DequantizeLinear
// of constants, or a Transpose of one, with blocks along the axis that is summed over.
Value TimesBlockWeights(Value x, const Import& op, size_t index, bool is_transposed);

}  // namespace hb::onnx
