#include "ir/shape.h"

#include <numeric>

#include "base/error.h"

namespace hb {

Ints Iota(int64_t begin, int64_t end) {
  Ints values(std::max<int64_t>(end - begin, 0));
  std::iota(values.begin(), values.end(), begin);
  return values;
}

Ints Part(const Ints& values, size_t begin, size_t end) {
  end = std::min(end, values.size());
  return {values.begin() + std::min(begin, end), values.begin() + end};
}

Ints Join(Ints front, const Ints& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Ints With(Ints values, int index, int64_t value) {
  values.at(index) = value;
  return values;
}

int NormalizeAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) Fail<ShapeMismatch>("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Ints StridesOf(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

Shape Broadcast(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& dim = result[result.size() - shorter.size() + i];
    if (dim == 1) dim = shorter[i];
    if (shorter[i] != dim && shorter[i] != 1) {
      Fail<ShapeMismatch>("the shapes {} and {} do not broadcast", ToString(a), ToString(b));
    }
  }
  return result;
}

Ints BroadcastStrides(const Shape& shape, const Shape& target) {
  Ints strides(target.size(), 0);
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0; stride *= shape[i]) {
    if (shape[i] != 1) strides[target.size() - shape.size() + i] = stride;
  }
  return strides;
}

Shape PadRank(const Shape& shape, int rank) {
  return Join(Shape(std::max(rank - static_cast<int>(shape.size()), 0), 1), shape);
}

Shape AroundAxis(const Shape& shape, int axis) {
  return {Product(shape, 0, axis), shape[axis], Product(shape, axis + 1)};
}

Ints Permute(const Ints& values, const Ints& perm) {
  Ints result(perm.size());
  for (size_t i = 0; i < perm.size(); ++i) result[i] = values[perm[i]];
  return result;
}

Ints Inverse(const Ints& perm) {
  Ints result(perm.size());
  for (size_t i = 0; i < perm.size(); ++i) result[perm[i]] = static_cast<int64_t>(i);
  return result;
}

bool MovesData(const Shape& shape, const Ints& perm) {
  int64_t last = -1;
  for (int64_t axis : perm) {
    if (shape[axis] == 1) continue;
    if (axis < last) return true;
    last = axis;
  }
  return false;
}

Transposition Coalesce(const Shape& shape, const Ints& perm) {
  Ints firsts, sizes;  // of each run of axes, in output order
  int64_t next = -1;
  for (int64_t axis : perm) {
    if (shape[axis] == 1) continue;
    if (axis == next) {
      sizes.back() *= shape[axis];
    } else {
      firsts.push_back(axis);
      sizes.push_back(shape[axis]);
    }
    for (next = axis + 1; next < std::ssize(shape) && shape[next] == 1;) ++next;
  }
  Transposition result{Shape(sizes.size()), Ints(sizes.size())};
  for (size_t i = 0; i < sizes.size(); ++i) {
    result.perm[i] = std::count_if(firsts.begin(), firsts.end(), [&](int64_t first) { return first < firsts[i]; });
    result.shape[result.perm[i]] = sizes[i];
  }
  return result;
}

std::optional<int> AxisAfterReshape(const Shape& from, int axis, const Shape& to) {
  const int64_t before = Product(from, 0, axis);
  for (int i = static_cast<int>(to.size()) - 1; i >= 0; --i) {
    if (to[i] == from[axis] && Product(to, 0, i) == before) return i;
  }
  return std::nullopt;
}

}  // namespace hb
