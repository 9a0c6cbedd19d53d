#include "backends/opencl/view.h"

namespace hb::opencl {

DeviceView DenseView(int buffer, DType dtype, const Shape& shape) { return {{shape, StridesOf(shape)}, buffer, dtype}; }

bool IsDense(const DeviceView& view) {
  const DeviceView merged = Coalesced(view);
  return merged.rank() == 0 || (merged.rank() == 1 && merged.strides[0] == 1);
}

DeviceView Transposed(const DeviceView& view) { return WithAxisLast(view, view.rank() - 2); }

DeviceView WithAxisLast(const DeviceView& view, int axis) {
  return Permuted(view, Join(Join(Iota(0, axis), Iota(axis + 1, view.rank())), {axis}));
}

DeviceView Axes(DeviceView view, int begin, int end) {
  view.shape = Part(view.shape, begin, end);
  view.strides = Part(view.strides, begin, end);
  return view;
}

DeviceView Coalesced(DeviceView view) {
  int kept = 0;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t size = view.shape[axis], stride = view.strides[axis];
    if (size == 1) continue;
    if (kept > 0 && view.strides[kept - 1] == stride * size) {
      view.shape[kept - 1] *= size;
    } else {
      view.shape[kept++] = size;
    }
    view.strides[kept - 1] = stride;
  }
  view.shape.resize(kept);
  view.strides.resize(kept);
  return view;
}

Frame WidestFrame(const Shape& shape, const std::vector<DeviceView>& views) {
  Frame frame = ElementsOf(shape);
  for (int inner = -1; frame.split > 0; --frame.split) {
    const int axis = frame.split - 1;
    if (shape[axis] == 1) continue;
    const auto joins = [&](const DeviceView& view) { return view.strides[axis] == view.strides[inner] * shape[inner]; };
    if (inner >= 0 && !std::all_of(views.begin(), views.end(), joins)) break;
    inner = axis;
  }
  return frame;
}

}  // namespace hb::opencl
