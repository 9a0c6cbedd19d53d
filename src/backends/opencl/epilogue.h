// Elementwise nodes as OpenCL text, which a kernel applies to the values that it has in registers.
#pragma once

#include "backends/opencl/fusion.h"
#include "backends/opencl/launch.h"

namespace hb::opencl {

// Defines FINISH(value, row, column, n). It takes a vector of the head's values, applies the chain, and stores the
// first `n` lanes in `result`.
void DefineFinish(Launch& launch, const Fusion& fusion, const DeviceView& result, const Frame& frame);
// Defines SCORE(variable, row, column, n), which applies the scoring nodes to the variable.
void DefineScore(Launch& launch, const backend::Attention& attention, const Frame& frame);
// The tensors that DefineFinish will read, broadcast to the root's shape.
std::vector<DeviceView> ChainOperands(ScheduleBuilder& builder, const Fusion& fusion);

// The scales as float32 and the zero points as int32, as constants that broadcast against a tensor of `type`.
std::pair<Value, Value> QuantConstants(Graph& graph, const TensorType& type);

}  // namespace hb::opencl
