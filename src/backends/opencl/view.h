// Where a tensor's elements are on the device. Transposes, slices and broadcasts change only this.
#pragma once

#include <optional>

#include "ir/shape.h"

namespace hb::opencl {

struct View {
  int buffer = -1;                // among those of a Schedule
  DType dtype = DType::kFloat32;  // as stored, which for floats need not be the value's type
  int64_t offset = 0;             // this and the strides count elements
  Shape shape;
  Ints strides;

  int rank() const { return static_cast<int>(shape.size()); }
};

View DenseView(int buffer, DType dtype, const Shape& shape);
bool IsDense(const View& view);

View Permuted(View view, const Ints& perm);
// With the last two axes exchanged.
View Transposed(const View& view);
// With `axis` moved to the end.
View WithAxisLast(const View& view, int axis);
// `count` places along `axis`, from `first` on.
View Sliced(View view, int axis, int64_t first, int64_t count, int64_t step = 1);
View Broadcasted(View view, const Shape& shape);
// Only the axes [begin, end).
View Axes(View view, int begin, int end);
// Nothing if the elements would have to move.
std::optional<View> Reshaped(const View& view, const Shape& shape);
// The same elements in the same order, on as few axes as possible.
View Coalesced(View view);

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
Frame WidestFrame(const Shape& shape, const std::vector<View>& views);

}  // namespace hb::opencl
