// The steps of each kernel family. Each stores the group's root in `result`.
#pragma once

#include "backends/opencl/epilogue.h"

namespace hb::opencl {

// steps_movement.cc
void AddMap(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddConcat(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddPad(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddGather(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddScatter(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void Copy(ScheduleBuilder& builder, const DeviceView& source, const DeviceView& result);
DeviceView DenseCopy(ScheduleBuilder& builder, const DeviceView& source);

// steps_products.cc
void AddMatMul(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddBlockMatMul(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddConv(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddAttention(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);

// steps_images.cc
void AddWindow(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddResize(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
// Input 0 as the operand `a`, whose rows are pictures, and the geometry of the node's windows if it has any.
void ReadImage(Launch& launch, Value node);
// Input `index`, if there is one, as a single row.
void ReadRow(Launch& launch, std::string_view name, Value node, size_t index);

// steps_axes.cc
void AddNormalize(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddReduce(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddArgExtreme(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddScan(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddTopK(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
// The text of the value that leaves a maximum or a minimum of `dtype` unchanged.
std::string IdentityOf(Op reduction, DType dtype);

}  // namespace hb::opencl
