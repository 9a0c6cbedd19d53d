// Where a tensor's elements are on the device, and how a kernel sees them. backends/common/strided_view.h has the
// operations on views that both backends share.
#pragma once

#include "backends/common/strided_view.h"

namespace hb::opencl {

struct DeviceView : backend::StridedView {
  int buffer = -1;                // an index into Schedule::buffers
  DType dtype = DType::kFloat32;  // the type in memory, which for floats need not be the value's type
  int64_t offset = 0;             // of the first element, in elements

  void Advance(int64_t elements) { offset += elements; }
};

DeviceView DenseView(int buffer, DType dtype, const Shape& shape);
bool IsDense(const DeviceView& view);

// Exchanges the last two axes.
DeviceView Transposed(const DeviceView& view);
// Moves `axis` to the end.
DeviceView WithAxisLast(const DeviceView& view, int axis);
// Keeps only the axes [begin, end). The others stay at index 0.
DeviceView Axes(DeviceView view, int begin, int end);
// Merges neighboring axes and drops those of size one, so that the same elements are in the same order on fewest axes.
DeviceView Coalesced(DeviceView view);

// A kernel sees every tensor as a matrix. A frame says which axes of `shape` make its rows and which its columns.
struct Frame {
  Shape shape;
  int split;                // the axes from this one on are the columns, and must coalesce
  bool transposed = false;  // whether the last two axes are exchanged first
};
// The frame whose columns are the last axis.
inline Frame RowsOf(const Shape& shape) { return {shape, std::max<int>(shape.size(), 1) - 1}; }
// The frame with one column, in which every element is a row.
inline Frame ElementsOf(const Shape& shape) { return {shape, static_cast<int>(shape.size())}; }
// The frame with the most columns in which all of `views`, which have `shape`, can be read.
Frame WidestFrame(const Shape& shape, const std::vector<DeviceView>& views);

}  // namespace hb::opencl
