// Arithmetic on shapes, axes and permutations.
#pragma once

#include <algorithm>
#include <optional>

#include "ir/type.h"

namespace hb {

inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// The product of dims[begin, end).
inline int64_t Product(const Ints& dims, size_t begin = 0, size_t end = SIZE_MAX) {
  int64_t product = 1;
  for (size_t i = begin; i < std::min(end, dims.size()); ++i) product *= dims[i];
  return product;
}

inline bool Contains(const Ints& values, int64_t value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

// begin, begin + 1, ..., end - 1.
Ints Iota(int64_t begin, int64_t end);
// A copy of values[begin, end). Bounds beyond the end are clamped.
Ints Part(const Ints& values, size_t begin, size_t end = SIZE_MAX);
Ints Join(Ints front, const Ints& back);
// A copy with one entry changed.
Ints With(Ints values, int index, int64_t value);

// Counts a negative axis from the end. Throws when out of range.
int NormalizeAxis(int64_t axis, int rank);
// The strides of a dense row-major tensor, in elements.
Ints StridesOf(const Shape& shape);
// The shape that both broadcast to, by NumPy's rule. Throws ShapeMismatch if there is none.
Shape Broadcast(const Shape& a, const Shape& b);
// The strides that read `shape` as if it had been broadcast to `target`.
Ints BroadcastStrides(const Shape& shape, const Shape& target);
// `shape` with ones added in front until it has `rank` axes.
Shape PadRank(const Shape& shape, int rank);
// `shape` collapsed to three axes: {everything before `axis`, `axis`, everything after}.
Shape AroundAxis(const Shape& shape, int axis);

// result[i] = values[perm[i]].
Ints Permute(const Ints& values, const Ints& perm);
Ints Inverse(const Ints& perm);
// Whether the transpose changes the order of elements in memory.
bool MovesData(const Shape& shape, const Ints& perm);

// Coalesce gives the same transpose at the lowest rank: it drops axes of size one, and merges neighbors that stay
// together.
struct Transposition {
  Shape shape;
  Ints perm;
};
Transposition Coalesce(const Shape& shape, const Ints& perm);

// Where `axis` ends up after a reshape; null if the reshape splits it or merges it with another.
std::optional<int> AxisAfterReshape(const Shape& from, int axis, const Shape& to);

}  // namespace hb
