#include "backends/common/strided_view.h"

namespace hb::backend {

std::optional<Ints> StridesForReshape(const StridedView& view, const Shape& shape) {
  // Both shapes are walked from their last axis. The axes of `view` that have been taken in hold `left` elements that
  // no new axis covers yet, `stride` apart. A new axis that needs more takes in another, which must continue that
  // spacing.
  Ints strides(shape.size());
  int64_t left = 1, stride = 1;
  size_t source = view.shape.size();
  for (size_t axis = shape.size(); axis-- > 0;) {
    while (left % shape[axis] != 0) {
      if (view.shape[--source] == 1) continue;
      if (left == 1) stride = view.strides[source];
      if (view.strides[source] != stride * left) return std::nullopt;
      left *= view.shape[source];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return strides;
}

Ints StridesForBroadcast(const StridedView& view, const Shape& shape) {
  Ints strides(shape.size());
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] != 1) strides[shape.size() - view.rank() + axis] = view.strides[axis];
  }
  return strides;
}

}  // namespace hb::backend
