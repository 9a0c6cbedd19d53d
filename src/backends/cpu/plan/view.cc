#include "backends/cpu/plan/view.h"

namespace hb::cpu {
namespace {

// The single stride that walks all the axes before `end` as if they were one, or null if there is none. If those axes
// hold only one element, any stride would do, and it returns `otherwise`.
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

}  // namespace hb::cpu
