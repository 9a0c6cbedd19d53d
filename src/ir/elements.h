// Untyped access to tensor elements: converting them to and from the wide types that reference kernels compute in,
// which are called lanes, and walking or copying strided arrays.
#pragma once

#include <array>

#include "ir/type.h"

namespace hb {

// These convert `count` elements of `dtype` to or from lanes. Lane is double, int64_t or uint64_t. `first` and `stride`
// count elements. Quantization is not applied. A float becomes an integer by truncation, and an integer wraps into a
// narrower one.
template <class Lane>
void LoadElements(DType dtype, const void* data, int64_t first, int64_t stride, int64_t count, Lane* lanes);
template <class Lane>
void StoreElements(DType dtype, void* data, int64_t first, int64_t stride, int64_t count, const Lane* lanes);

template <class Lane>
Lane LoadElement(DType dtype, const void* data, int64_t index) {
  Lane lane;
  LoadElements(dtype, data, index, 1, 1, &lane);
  return lane;
}

template <class Lane>
void StoreElement(DType dtype, void* data, int64_t index, Lane lane) {
  StoreElements(dtype, data, index, 1, 1, &lane);
}

// Calls `function` with a zero of the lane type that holds every value of `dtype`.
template <class Function>
void WithLane(DType dtype, Function&& function) {
  if (IsFloat(dtype)) return function(double{});
  if (dtype == DType::kUInt64) return function(uint64_t{});
  function(int64_t{});
}

// Converts `count` elements as ONNX's Cast does.
void CastElements(DType from, const void* source, DType to, void* target, int64_t count);

// Calls row(offsets, length, steps) for each innermost run of `shape`, in order. Operand i of that run starts at
// element offsets[i] and advances by steps[i]. Axes that every operand walks as one are merged first.
template <size_t N, class Row>
void ForEachRow(const Shape& shape, const std::array<Ints, N>& strides, Row&& row) {
  std::array<int64_t, kMaxRank * 2 + 1> dims{1}, position{};
  std::array<std::array<int64_t, N>, kMaxRank * 2 + 1> steps;  // innermost first
  steps[0] = {};
  size_t last = 0;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 0) return;
    if (shape[axis] == 1) continue;
    bool merges = true;
    for (size_t i = 0; i < N; ++i) merges = merges && strides[i][axis] == steps[last][i] * dims[last];
    if (dims[last] != 1 && merges) {
      dims[last] *= shape[axis];
      continue;
    }
    if (dims[last] != 1) ++last;
    dims[last] = shape[axis];
    for (size_t i = 0; i < N; ++i) steps[last][i] = strides[i][axis];
  }
  for (std::array<int64_t, N> offsets{};;) {
    row(offsets, dims[0], steps[0]);
    size_t axis = 1;
    for (; axis <= last && ++position[axis] == dims[axis]; ++axis) {
      position[axis] = 0;
      for (size_t i = 0; i < N; ++i) offsets[i] -= steps[axis][i] * (dims[axis] - 1);
    }
    if (axis > last) return;
    for (size_t i = 0; i < N; ++i) offsets[i] += steps[axis][i];
  }
}

// Copies an array of `shape`, whose elements have `size` bytes, between two strided layouts. Strides count elements.
void CopyStrided(const Shape& shape, size_t size, const void* source, const Ints& source_strides, void* target,
                 const Ints& target_strides);

}  // namespace hb
