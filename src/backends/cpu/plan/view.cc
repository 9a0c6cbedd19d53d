#include "backends/cpu/plan/view.h"

namespace hb::cpu {
namespace {

// The one stride that walks all the axes below `end`, or `otherwise` if they hold one element.
std::optional<int64_t> JointStride(const View& view, size_t end, int64_t otherwise) {
  std::optional<int64_t> stride;
  int64_t count = 1;
  for (size_t axis = end; axis-- > 0; count *= view.shape[axis]) {
    if (view.shape[axis] == 1) continue;
    if (!stride) stride = view.strides[axis];
    if (view.strides[axis] != *stride * count) return std::nullopt;
  }
  return stride.value_or(otherwise);
}

}  // namespace

bool View::Fits(Layout layout) const {
  if (layout == Layout::kAny || shape.empty()) return true;
  if (layout == Layout::kDense) return JointStride(*this, shape.size(), 1) == 1;
  size_t last = shape.size() - 1;
  if (layout == Layout::kRows && !JointStride(*this, last, 0)) return false;
  while (last > 0 && shape[last] == 1) --last;
  return shape[last] == 1 || strides[last] == 1;
}

Matrix View::AsMatrix() const { return {at, shape.empty() ? 1 : *JointStride(*this, shape.size() - 1, shape.back())}; }

bool View::SameElements(const View& other) const {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != other.strides[axis]) return false;
  }
  return at == other.at;
}

std::optional<View> View::Reshaped(const Shape& target) const {
  View result{at, element_size, target, Ints(target.size())};
  // From the last axis on. The source's next `left` elements are evenly spaced, by `stride`.
  int64_t left = 1, stride = 1;
  size_t source = shape.size();
  for (size_t axis = target.size(); axis-- > 0;) {
    while (left % target[axis] != 0) {
      if (shape[--source] == 1) continue;
      if (left == 1) stride = strides[source];
      if (strides[source] != stride * left) return std::nullopt;
      left *= shape[source];
    }
    result.strides[axis] = stride;
    stride *= target[axis];
    left /= target[axis];
  }
  return result;
}

View View::Transposed(const Ints& perm) const {
  return {at, element_size, Permute(shape, perm), Permute(strides, perm)};
}

View View::Sliced(int axis, int64_t begin, int64_t count, int64_t step) const {
  View result = *this;
  result.at.offset += begin * strides[axis] * element_size;
  result.shape[axis] = count;
  if (count > 1) result.strides[axis] *= step;
  return result;
}

View View::BroadcastTo(const Shape& target) const {
  View result{at, element_size, target, Ints(target.size())};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) result.strides[target.size() - shape.size() + axis] = strides[axis];
  }
  return result;
}

}  // namespace hb::cpu
