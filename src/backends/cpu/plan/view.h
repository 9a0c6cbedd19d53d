// Where tensors are. Reshaping, transposing, slicing and broadcasting make a new view and move nothing.
#pragma once

#include "backends/common/strided_view.h"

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

struct View : backend::StridedView {
  Ref at;
  int64_t element_size = 0;

  void Advance(int64_t elements) { at.offset += elements * element_size; }

  bool Fits(Layout layout) const;
  // It must fit kRows.
  Matrix AsMatrix() const;
  bool SameElements(const View& other) const;
};

}  // namespace hb::cpu
