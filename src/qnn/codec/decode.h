// Turning QNN op configs into IR nodes, which is how our backends read the graphs that a client builds.
#pragma once

#include "ir/graph.h"
#include "qnn/abi/types.h"

namespace hb::qnn {

// Builds a QNN operator on `inputs`, and returns a value for each of its outputs. Besides the primitives, it reads the
// other operators and forms that Qualcomm's provider uses. Throws Unsupported for an operator or a parameter that it
// does not know.
Values Decode(const abi::OpConfig& config, const Values& inputs);

}  // namespace hb::qnn
