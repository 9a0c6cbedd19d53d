// Where the CPU backend's tensors are. backends/common/strided_view.h reshapes, transposes, slices and broadcasts
// views.
#pragma once

#include "backends/common/strided_view.h"

namespace hb::cpu {

// An offset into one of a plan's buffers. Run::Get turns it into an address. The default is a null reference.
struct Ref {
  int buffer = -1;
  int64_t offset = 0;  // in bytes

  explicit operator bool() const { return buffer >= 0; }
  bool operator==(const Ref&) const = default;
};

// A tensor seen as contiguous rows of its last axis, evenly spaced.
struct Matrix {
  Ref at;
  int64_t stride = 0;  // from row to row, in elements
};

// What a step requires of a tensor's strides. Each is stricter than the one before.
enum class Layout {
  kAny,
  kInner,  // the last axis that is longer than one is contiguous
  kRows,   // it can be seen as a Matrix
  kDense,
};

struct View : backend::StridedView {
  Ref at;
  int64_t element_size = 0;

  void Advance(int64_t elements) { at.offset += elements * element_size; }

  bool Fits(Layout layout) const;
  // The view must fit Layout::kRows.
  Matrix AsMatrix() const;
  // Whether `other`, which must have the same shape, has every element at the same address.
  bool SameElements(const View& other) const;
};

}  // namespace hb::cpu
