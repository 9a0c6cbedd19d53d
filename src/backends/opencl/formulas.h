// The OpenCL text of each elementwise primitive.
#pragma once

#include <string>

#include "ir/graph.h"

namespace hb::opencl {

// Whether the elementwise node is defined for its type.
bool HasFormula(Value node);
// Declares `result` as a vector of the node's values. `operands` are variables: the inputs, then a Quantize's or
// Dequantize's scale and zero point, then scalars that hold NumbersOf(node).
std::string Statement(Value node, const std::vector<std::string>& operands, std::string_view result);
// The attributes that the formula reads.
std::vector<double> NumbersOf(Value node);
// Whether the statement uses a REPORT macro.
bool CanFail(Value node);
// An expression that brings `variable`, in the lane type of `dtype`, into the range of an integer or bool `dtype`.
std::string Wrapped(DType dtype, std::string_view variable);

}  // namespace hb::opencl
