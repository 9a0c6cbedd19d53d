// Transposing a matrix, and packing the right operand of a GEMM in the order in which gemm.h reads it.
#pragma once

#include "backends/cpu/kernels/float/gemm.h"

namespace hb::cpu::HEXBRIDGE_ISA {

#if HWY_TARGET != HWY_SCALAR
// Fills a vector with four floats from each of the rows 0, 4, 8 and so on.
template <class D>
HWY_INLINE hn::Vec<D> LoadQuads(D d, const float* source, int64_t stride) {
  if constexpr (hn::MaxLanes(d) == 4) {
    return hn::LoadU(d, source);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadQuads(half, source + hn::MaxLanes(half) * stride, stride),
                       LoadQuads(half, source, stride));
  }
}

// Transposes kLanes rows of four floats into four rows of one vector each.
HWY_INLINE void TransposeFour(const float* source, int64_t source_stride, float* target, int64_t target_stride) {
  Vector v[4];
  HWY_UNROLL(4) for (int i = 0; i < 4; ++i) v[i] = LoadQuads(kFloats, source + i * source_stride, source_stride);
  const Vector even_low = hn::InterleaveLower(kFloats, v[0], v[2]), odd_low = hn::InterleaveLower(kFloats, v[1], v[3]);
  const Vector even_high = hn::InterleaveUpper(kFloats, v[0], v[2]),
               odd_high = hn::InterleaveUpper(kFloats, v[1], v[3]);
  Whole().Store(hn::InterleaveLower(kFloats, even_low, odd_low), target);
  Whole().Store(hn::InterleaveUpper(kFloats, even_low, odd_low), target + target_stride);
  Whole().Store(hn::InterleaveLower(kFloats, even_high, odd_high), target + 2 * target_stride);
  Whole().Store(hn::InterleaveUpper(kFloats, even_high, odd_high), target + 3 * target_stride);
}
#endif

inline void Transpose(const float* source, int64_t source_stride, float* target, int64_t target_stride, int64_t rows,
                      int64_t columns) {
#if HWY_TARGET != HWY_SCALAR
  if (rows >= 4 && columns >= kLanes) {
    // Where a size is not a multiple of the piece, the last piece moves back and overlaps the one before it.
    for (int64_t next_column = 0; next_column < columns; next_column += kLanes) {
      for (int64_t next_row = 0; next_row < rows; next_row += 4) {
        const int64_t i = Lesser(next_row, rows - 4), j = Lesser(next_column, columns - kLanes);
        TransposeFour(source + j * source_stride + i, source_stride, target + i * target_stride + j, target_stride);
      }
    }
    return;
  }
#endif
  int64_t i = 0;
  // The three planes of a color image are too few for the code above, and common enough to have their own.
  for (; columns == 3 && target_stride == 3 && i + kLanes <= rows; i += kLanes) {
    hn::StoreInterleaved3(Whole().Load(source + i), Whole().Load(source + source_stride + i),
                          Whole().Load(source + 2 * source_stride + i), kFloats, target + 3 * i);
  }
  for (; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      hwy::CopyBytes<sizeof(float)>(source + j * source_stride + i, target + i * target_stride + j);
    }
  }
}

// The packed form is a sequence of panels of kPanel columns, each stored row by row. The last panel is padded with
// zeros to whole vectors.
inline void Pack(const Block& b, int64_t depth, int64_t columns, float* packed) {
  for (int64_t first = 0; first < columns; first += kPanel, packed += depth * kPanel) {
    const int64_t width = Lesser(columns - first, kPanel), padded = (width + kLanes - 1) / kLanes * kLanes;
    const float* source = static_cast<const float*>(b.data) + first * b.column_stride;
    if (b.column_stride == 1 || columns == 1) {
      for (int64_t k = 0; k < depth; ++k, source += b.row_stride) {
        ForEachVector(width,
                      [&](int64_t j, auto lanes) { Whole().Store(lanes.Load(source + j), packed + k * padded + j); });
      }
      continue;
    }
    for (int64_t k = 1; k <= depth && width < padded; ++k) Whole().Store(Splat(0), packed + k * padded - kLanes);
    Transpose(source, b.column_stride, packed, padded, depth, width);
  }
}

}  // namespace hb::cpu::HEXBRIDGE_ISA
