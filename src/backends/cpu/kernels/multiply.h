// The register tile behind every matrix product and dense convolution.
#pragma once

#include "backends/cpu/kernels/vector.h"

namespace hb::cpu::HEXBRIDGE_ISA {

// The sums, a row of `b` and an element of `a` fill the registers. NEON keeps four elements of each row of `a`.
inline constexpr int kTileRows = HWY_TARGET_IS_NEON ? 5 : 6;
inline constexpr int kTileVectors = HWY_REGISTERS >= 32 ? 4 : 2;
inline constexpr int64_t kPanel = kTileVectors * kLanes;
inline constexpr bool kMasksAreFree = HWY_ARCH_X86 && kLanes == 16;
// Each turn of the inner loop takes this many rows of `b`, and prefetches this many cache lines.
inline constexpr int kTurnDepth = kLanes == 16 ? 2 : 4, kTurnLines = kLanes == 16 ? 4 : kLanes == 8 ? 2 : 1;

struct TilePlace {
  int64_t row, column;
  const float* b;
  const char* upcoming;
  int64_t upcoming_step;
};

template <int kRows, int kVectors>
struct Sums {
  Vector v[kRows][kVectors];

  HWY_INLINE void Add(const float* const (&a)[kRows], int64_t k, const float* b) {
    Vector right[kVectors];
    HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) right[j] = hn::LoadU(kFloats, b + j * kLanes);
    HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) {
      const Vector left = Splat(a[i][k]);
      HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) v[i][j] = hn::MulAdd(left, right[j], v[i][j]);
    }
  }

#if HWY_TARGET_IS_NEON
  template <int kLane>
  HWY_INLINE void AddLane(const float32x4_t (&left)[kRows], const float* b) {
    HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) {
      const float32x4_t right = vld1q_f32(b + j * kLanes);
      HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) v[i][j].raw = vfmaq_laneq_f32(v[i][j].raw, right, left[i], kLane);
    }
  }

  HWY_INLINE void AddTurn(const float* const (&a)[kRows], int64_t k, const float* b, int64_t b_stride) {
    float32x4_t left[kRows];
    HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) left[i] = vld1q_f32(a[i] + k);
    AddLane<0>(left, b);
    AddLane<1>(left, b + b_stride);
    AddLane<2>(left, b + 2 * b_stride);
    AddLane<3>(left, b + 3 * b_stride);
  }
#else
  HWY_INLINE void AddTurn(const float* const (&a)[kRows], int64_t k, const float* b, int64_t b_stride) {
    HWY_UNROLL(4) for (int step = 0; step < kTurnDepth; ++step) Add(a, k + step, b + step * b_stride);
  }
#endif

  // `last` says which lanes of each row's last vector exist.
  template <class Lanes>
  HWY_INLINE void Finish(const Gemm& p, const TilePlace& at, Lanes last) {
    const auto load = [&](const float* row, int j) {
      return j + 1 < kVectors ? Whole().Load(row + j * kLanes) : last.Load(row + j * kLanes);
    };
    if (p.bias) {
      HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) {
        const Vector bias = load(p.bias + at.column, j);
        HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) v[i][j] += bias;
      }
    }
    if (p.addend) {
      const float* addend = p.addend + at.row * p.addend_stride + at.column;
      HWY_UNROLL(8) for (int i = 0; i < kRows; ++i, addend += p.addend_stride) {
        HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) v[i][j] += load(addend, j);
      }
    }
    const Clamp clamp(p.bounds);
    const int64_t c_stride = p.c_stride;
    float* c = p.c + at.row * c_stride + at.column;
    HWY_UNROLL(8) for (int i = 0; i < kRows; ++i, c += c_stride) {
      HWY_UNROLL(4) for (int j = 0; j + 1 < kVectors; ++j) Whole().Store(clamp(v[i][j]), c + j * kLanes);
      last.Store(clamp(v[i][kVectors - 1]), c + (kVectors - 1) * kLanes);
    }
  }
};

// For the tile at the ragged end of a row, whose sums were put in memory.
HWY_NOINLINE inline void FinishRagged(const Gemm& p, const TilePlace& at, const float* sums, int rows) {
  const Clamp clamp(p.bounds);
  for (int64_t i = at.row; i < at.row + rows; ++i, sums += kPanel) {
    ForEachVector(p.columns - at.column, [&](int64_t j, auto lanes) {
      Vector sum = Whole().Load(sums + j);
      if (p.bias) sum += lanes.Load(p.bias + at.column + j);
      if (p.addend) sum += lanes.Load(p.addend + i * p.addend_stride + at.column + j);
      lanes.Store(clamp(sum), p.c + i * p.c_stride + at.column + j);
    });
  }
}

template <int kRows, int kVectors>
void Tile(const Gemm& p, const TilePlace& at) {
  Sums<kRows, kVectors> sums;
  HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) {
    HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) sums.v[i][j] = hn::Zero(kFloats);
  }
  const int64_t b_stride = p.b_stride ? p.b_stride : kVectors * kLanes, depth = p.depth, step = at.upcoming_step;
  const float* b = at.b;
  const char* upcoming = at.upcoming;
  int64_t segment = 0;
  do {
    const float* a[kRows];
    HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) {
      a[i] = p.taps ? p.taps[(at.row + i) * p.a_stride + segment] : p.a + (at.row + i) * p.a_stride;
    }
    int64_t k = 0;
    for (; k + kTurnDepth <= depth; k += kTurnDepth, b += kTurnDepth * b_stride) {
      HWY_UNROLL(4) for (int line = 0; line < kTurnLines; ++line, upcoming += step) Prefetch(upcoming);
      sums.AddTurn(a, k, b, b_stride);
    }
    HWY_UNROLL(1) for (; k < depth; ++k, b += b_stride) sums.Add(a, k, b);
  } while (++segment < p.segments);

  const int64_t last = Lesser(p.columns - at.column - (kVectors - 1) * kLanes, kLanes);
  if constexpr (kMasksAreFree) {
    sums.Finish(p, at, Partial{static_cast<size_t>(last)});
  } else if (last == kLanes) {
    sums.Finish(p, at, Whole());
  } else {
    float spilled[kRows][kPanel];
    HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) {
      HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) Whole().Store(sums.v[i][j], spilled[i] + j * kLanes);
    }
    FinishRagged(p, at, spilled[0], kRows);
  }
}

using TileKernel = void (*)(const Gemm&, const TilePlace&);

template <int... kIndex>
HWY_INLINE TileKernel TileOf(int64_t rows, int64_t vectors, std::integer_sequence<int, kIndex...> /*all sizes*/) {
  static constexpr TileKernel kTiles[] = {Tile<kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
  return kTiles[(rows - 1) * kTileVectors + vectors - 1];
}

inline void Multiply(const Gemm& p) {
  const int64_t tiles = (p.rows + kTileRows - 1) / kTileRows, panels = (p.columns + kPanel - 1) / kPanel;
  const int64_t fetches = p.depth / kTurnDepth * kTurnLines * p.segments;  // by one tile
  TilePlace at{0, 0, p.b, reinterpret_cast<const char*>(p.b), 0};
  if (p.upcoming_bytes > 0 && fetches > 0) {
    at.upcoming = static_cast<const char*>(p.upcoming);
    at.upcoming_step = Lesser((p.upcoming_bytes - 1) / (fetches * tiles * panels) + 1, 64);
  }
  const int64_t panel_stride = p.b_stride ? 1 : p.depth * p.segments;
  for (int64_t rows = 0; at.row < p.rows; at.row += rows) {
    // A short last tile would wait for its few sums, so the last two share their rows.
    const int64_t left = p.rows - at.row;
    rows = left >= 2 * kTileRows ? kTileRows : left > kTileRows ? (left + 1) / 2 : left;
    for (at.column = 0; at.column < p.columns; at.column += kPanel) {
      const int64_t vectors = Lesser((p.columns - at.column + kLanes - 1) / kLanes, kTileVectors);
      at.b = p.b + at.column * panel_stride;
      TileOf(rows, vectors, std::make_integer_sequence<int, kTileRows * kTileVectors>())(p, at);
      at.upcoming += at.upcoming_step * fetches;
    }
  }
}

inline void Dots(const float* a, const float* b, int64_t b_stride, int64_t depth, float* c, int64_t count) {
  for (int64_t j = 0; j < count; ++j, b += b_stride) {
    Vector sum = hn::Zero(kFloats);
    ForEachVector(depth, [&](int64_t k, auto lanes) { sum = hn::MulAdd(lanes.Load(a + k), lanes.Load(b + k), sum); });
    c[j] = hn::ReduceSum(kFloats, sum);
  }
}

}  // namespace hb::cpu::HEXBRIDGE_ISA
