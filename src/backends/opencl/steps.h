// The steps of each kernel family. Each stores the group's root in `result`.
#pragma once

#include "backends/opencl/epilogue.h"

namespace hb::opencl {

// steps_movement.cc
void AddMap(Scheduler& scheduler, const Group& group, const View& result);
void AddConcat(Scheduler& scheduler, const Group& group, const View& result);
void AddPad(Scheduler& scheduler, const Group& group, const View& result);
void AddGather(Scheduler& scheduler, const Group& group, const View& result);
void AddScatter(Scheduler& scheduler, const Group& group, const View& result);
void Copy(Scheduler& scheduler, const View& source, const View& result);
View DenseCopy(Scheduler& scheduler, const View& source);

// steps_products.cc
void AddMatMul(Scheduler& scheduler, const Group& group, const View& result);
void AddBlockMatMul(Scheduler& scheduler, const Group& group, const View& result);
void AddConv(Scheduler& scheduler, const Group& group, const View& result);
void AddAttention(Scheduler& scheduler, const Group& group, const View& result);

// steps_images.cc
void AddWindow(Scheduler& scheduler, const Group& group, const View& result);
void AddResize(Scheduler& scheduler, const Group& group, const View& result);
// Input 0 as the operand `a`, whose rows are pictures, and the geometry of the node's windows if it has any.
void ReadImage(Launch& launch, Value node);
// Input `index`, if there is one, as a single row.
void ReadRow(Launch& launch, std::string_view name, Value node, size_t index);

// steps_axes.cc
void AddNormalise(Scheduler& scheduler, const Group& group, const View& result);
void AddReduce(Scheduler& scheduler, const Group& group, const View& result);
void AddArgExtreme(Scheduler& scheduler, const Group& group, const View& result);
void AddScan(Scheduler& scheduler, const Group& group, const View& result);
void AddTopK(Scheduler& scheduler, const Group& group, const View& result);
// The text of the value that leaves a maximum or a minimum of `dtype` unchanged.
std::string Extreme(DType dtype, bool lowest);

}  // namespace hb::opencl
