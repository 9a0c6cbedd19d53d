#pragma once

#include "ir/graph.h"
#include "qnn/abi/types.h"

namespace hb::qnn {

// The results of a QNN operator on `inputs`, one for each of its outputs. Besides the primitives it reads the other
// spellings that Qualcomm's provider uses. Throws Unsupported for an operator or a parameter that it does not know.
Values Decode(const abi::OpConfig& config, const Values& inputs);

}  // namespace hb::qnn
