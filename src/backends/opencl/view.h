// Where a tensor's elements are on the device. Transposes, slices and broadcasts change only this.
#pragma once

#include "backends/common/strided_view.h"

namespace hb::opencl {

struct DeviceView : backend::StridedView {
  int buffer = -1;                // among those of a Schedule
  DType dtype = DType::kFloat32;  // as stored, which for floats need not be the value's type
  int64_t offset = 0;             // this and the strides count elements

  void Advance(int64_t elements) { offset += elements; }
};

DeviceView DenseView(int buffer, DType dtype, const Shape& shape);
bool IsDense(const DeviceView& view);

// With the last two axes exchanged.
DeviceView Transposed(const DeviceView& view);
// With `axis` moved to the end.
DeviceView WithAxisLast(const DeviceView& view, int axis);
// Only the axes [begin, end).
DeviceView Axes(DeviceView view, int begin, int end);
// The same elements in the same order, on as few axes as possible.
DeviceView Coalesced(DeviceView view);

// Which axes a kernel sees as rows and which as columns.
struct Frame {
  Shape shape;
  int split;                // the axes from this one on are the columns, and must coalesce
  bool transposed = false;  // the last two axes are exchanged first
};
// The last axis is the columns.
inline Frame RowsOf(const Shape& shape) { return {shape, std::max<int>(shape.size(), 1) - 1}; }
// Every element is a row.
inline Frame ElementsOf(const Shape& shape) { return {shape, static_cast<int>(shape.size())}; }
// The frame with the most columns in which all of `views`, which have `shape`, can be read.
Frame WidestFrame(const Shape& shape, const std::vector<DeviceView>& views);

}  // namespace hb::opencl
