// The OpenCL text of each elementwise primitive. The macros that it uses are in kernels/formulas.cl and
// kernels/access.cl.
#pragma once

#include <string>

#include "ir/graph.h"

namespace hb::opencl {

// Whether there is a formula for this elementwise node at its element type.
bool HasFormula(Value node);
// Returns OpenCL text that declares the vector `result` and computes `node` into it. `operands` are the names of
// variables: the node's inputs, then the scale and zero point of a Quantize or a Dequantize, then scalars that hold
// NumbersOf(node).
std::string Statement(Value node, const std::vector<std::string>& operands, std::string_view result);
// The attributes that the node's formula reads, such as the bounds of a Clip.
std::vector<double> NumbersOf(Value node);
// Whether the node's statement may report a fault, and so needs Launch::AllowFaults.
bool CanFail(Value node);
// Narrow integers and bools are computed as int. This returns an expression that wraps `variable` back into the range
// of `dtype`. For other types it is the variable itself.
std::string Wrapped(DType dtype, std::string_view variable);

}  // namespace hb::opencl
