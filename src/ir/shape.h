// Arithmetic on shapes, axes and permutations.
#pragma once

#include <algorithm>
#include <optional>

#include "ir/type.h"

namespace hb {

inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// Of dims[begin, end).
inline int64_t Product(const Ints& dims, size_t begin = 0, size_t end = SIZE_MAX) {
  int64_t product = 1;
  for (size_t i = begin; i < std::min(end, dims.size()); ++i) product *= dims[i];
  return product;
}

inline bool Contains(const Ints& values, int64_t value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

Ints Iota(int64_t begin, int64_t end);
// values[begin, end).
Ints Part(const Ints& values, size_t begin, size_t end = SIZE_MAX);
Ints Join(Ints front, const Ints& back);
// A copy with one entry changed.
Ints With(Ints values, int index, int64_t value);

// Counts a negative axis from the end. Throws when out of range.
int NormalizeAxis(int64_t axis, int rank);
// In elements.
Ints StridesOf(const Shape& shape);
// NumPy's rule. Throws ShapeMismatch.
Shape Broadcast(const Shape& a, const Shape& b);
// The strides that read `shape` as if it had been broadcast to `target`.
Ints BroadcastStrides(const Shape& shape, const Shape& target);
// With leading ones up to `rank`.
Shape PadRank(const Shape& shape, int rank);
// {everything before `axis`, `axis`, everything after}.
Shape AroundAxis(const Shape& shape, int axis);

// result[i] = values[perm[i]].
Ints Permute(const Ints& values, const Ints& perm);
Ints Inverse(const Ints& perm);
// Whether the transpose changes the order of elements in memory.
bool MovesData(const Shape& shape, const Ints& perm);

// The same transpose at the lowest rank: no axes of size one, and neighbours that stay together merged.
struct Transposition {
  Shape shape;
  Ints perm;
};
Transposition Coalesce(const Shape& shape, const Ints& perm);

// Where `axis` is after a reshape, if it survives whole.
std::optional<int> AxisAfterReshape(const Shape& from, int axis, const Shape& to);

}  // namespace hb
