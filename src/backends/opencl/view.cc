#include "backends/opencl/view.h"

namespace hb::opencl {

DeviceView DenseView(int buffer, DType dtype, const Shape& shape) {
  return {buffer, dtype, 0, shape, StridesOf(shape)};
}

bool IsDense(const DeviceView& view) {
  const DeviceView merged = Coalesced(view);
  return merged.rank() == 0 || (merged.rank() == 1 && merged.strides[0] == 1);
}

DeviceView Permuted(DeviceView view, const Ints& perm) {
  view.shape = Permute(view.shape, perm);
  view.strides = Permute(view.strides, perm);
  return view;
}

DeviceView Transposed(const DeviceView& view) { return WithAxisLast(view, view.rank() - 2); }

DeviceView WithAxisLast(const DeviceView& view, int axis) {
  return Permuted(view, Join(Join(Iota(0, axis), Iota(axis + 1, view.rank())), {axis}));
}

DeviceView Sliced(DeviceView view, int axis, int64_t first, int64_t count, int64_t step) {
  view.offset += first * view.strides[axis];
  view.shape[axis] = count;
  view.strides[axis] *= count > 1 ? step : 1;
  return view;
}

DeviceView Broadcasted(DeviceView view, const Shape& shape) {
  if (view.shape == shape) return view;
  Ints strides(shape.size(), 0);
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] != 1) strides[shape.size() - view.rank() + axis] = view.strides[axis];
  }
  view.shape = shape;
  view.strides = std::move(strides);
  return view;
}

DeviceView Axes(DeviceView view, int begin, int end) {
  view.shape = Part(view.shape, begin, end);
  view.strides = Part(view.strides, begin, end);
  return view;
}

std::optional<DeviceView> Reshaped(const DeviceView& view, const Shape& shape) {
  const DeviceView merged = Coalesced(view);
  DeviceView result{view.buffer, view.dtype, view.offset, shape, Ints(shape.size(), 0)};
  int source = merged.rank();
  int64_t left = 1, stride = 1;  // of the merged axis that is being split up
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    if (left == 1) {
      left = merged.shape[--source];
      stride = merged.strides[source];
    }
    if (left % shape[axis] != 0) return std::nullopt;
    result.strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return result;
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
