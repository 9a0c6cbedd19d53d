// Generates the OpenCL text of fused elementwise nodes. It becomes a macro, which a kernel applies to values that it
// still has in registers.
#pragma once

#include "backends/opencl/fusion.h"
#include "backends/opencl/launch.h"

namespace hb::opencl {

// Defines the macro FINISH(value, row, column, n), with which every fusing kernel ends. It takes a vector of values of
// `fusion.head`, applies `fusion.chain`, and stores the first `n` lanes in `result`. `frame` says which elements a row
// and a column stand for.
void DefineFinish(Launch& launch, const Fusion& fusion, const DeviceView& result, const Frame& frame);
// Defines the macro SCORE(variable, row, column, n), which applies Attention::pre_softmax to the variable in place.
void DefineScore(Launch& launch, const backend::Attention& attention, const Frame& frame);
// The tensors that DefineFinish will read for this fusion, each broadcast to the shape of its root.
std::vector<DeviceView> ChainOperands(ScheduleBuilder& builder, const Fusion& fusion);

// Returns the float32 scales and the int32 zero points of `type`, as constants that broadcast against such a tensor.
std::pair<Value, Value> QuantConstants(Graph& graph, const TensorType& type);

}  // namespace hb::opencl
