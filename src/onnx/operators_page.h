// Generates the documentation of the supported operators.
#pragma once

#include <string>

namespace hb::onnx {

// The text of docs/operators.md, from the operator table.
std::string OperatorsPage();

}  // namespace hb::onnx
