// The launches for each kind of operator. Each Add function appends the steps that compute a fusion, and store its root
// in `result`.
#pragma once

#include "backends/opencl/epilogue.h"

namespace hb::opencl {

// Defined in steps_movement.cc.
void AddMap(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddConcat(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddPad(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddGather(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddScatter(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
// Copy appends a step that copies between views of one shape. DenseCopy does so into a new dense tensor.
void Copy(ScheduleBuilder& builder, const DeviceView& source, const DeviceView& result);
DeviceView DenseCopy(ScheduleBuilder& builder, const DeviceView& source);

// Defined in steps_matmul.cc.
void AddMatMul(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddBlockMatMul(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddConv(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddAttention(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);

// Defined in steps_images.cc.
void AddWindow(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddResize(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
// Adds input 0 of `node` as the operand `a`, with one row for each image of the batch. It also adds the sizes and
// strides of the images, and the geometry of the node's window if it has one.
void ReadImage(Launch& launch, Value node);
// Adds input `index` of `node`, if it has one, as an operand with a single row.
void ReadRow(Launch& launch, std::string_view name, Value node, size_t index);

// Defined in steps_axes.cc.
void AddNormalize(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddReduce(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddArgExtreme(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddScan(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
void AddTopK(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result);
// The OpenCL text of the value of `dtype` that leaves `reduction` unchanged. That must be kReduceMax or kReduceMin.
std::string IdentityOf(Op reduction, DType dtype);

}  // namespace hb::opencl
