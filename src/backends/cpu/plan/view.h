// Where tensors are. Reshaping, transposing, slicing and broadcasting make a new view and move nothing.
#pragma once

#include <optional>

#include "ir/shape.h"

namespace hb::cpu {

// An address that is known once a run begins.
struct Ref {
  int buffer = -1;
  int64_t offset = 0;  // in bytes

  explicit operator bool() const { return buffer >= 0; }
  bool operator==(const Ref&) const = default;
};

// A tensor as rows of its last axis.
struct Matrix {
  Ref at;
  int64_t stride = 0;  // in elements
};

// What a step needs of a tensor. Each is stricter than the one before.
enum class Layout {
  kAny,
  kInner,  // the last axis that is longer than one is contiguous
  kRows,   // a Matrix
  kDense,
};

struct View {
  Ref at;
  int64_t element_size = 0;
  Shape shape;
  Ints strides;  // in elements

  bool Fits(Layout layout) const;
  // It must fit kRows.
  Matrix AsMatrix() const;
  bool SameElements(const View& other) const;

  // Null if no strides describe the result.
  std::optional<View> Reshaped(const Shape& target) const;
  View Transposed(const Ints& perm) const;
  View Sliced(int axis, int64_t begin, int64_t count, int64_t step = 1) const;
  View BroadcastTo(const Shape& target) const;
};

}  // namespace hb::cpu
