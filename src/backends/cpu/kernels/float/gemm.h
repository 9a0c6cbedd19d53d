// The float GEMM kernel, behind every MatMul and dense convolution. It computes the result in tiles whose sums stay in
// registers for the whole depth.
#pragma once

#include "backends/cpu/kernels/float/storage.h"
#include "backends/cpu/kernels/float/stream.h"

namespace hb::cpu::HEXBRIDGE_ISA {

// The size of a tile. It is chosen so that the sums, one row of `b` and one element of `a` fill the registers. NEON has
// one row less, because it keeps four elements of each row of `a` in registers.
inline constexpr int kTileRows = HWY_TARGET_IS_NEON ? 5 : 6;
inline constexpr int kTileVectors = HWY_REGISTERS >= 32 ? 4 : 2;
inline constexpr int64_t kPanel = kTileVectors * kLanes;
// With AVX-512, a masked load or store costs no more than a whole one.
inline constexpr bool kMasksAreFree = HWY_ARCH_X86 && kLanes == 16;
// Each iteration ("turn") of the inner loop takes this many rows of `b`, and prefetches up to this many cache lines.
inline constexpr int kTurnDepth = 4, kTurnLines = kLanes == 16 ? 8 : 2;
// With AVX-512 the next block is prefetched as two halves side by side, which keeps more lines in flight.
inline constexpr int kPrefetchRuns = kLanes == 16 ? 2 : 1;

// sum += a * b. When GCC may choose among the forms of the FMA instruction, it moves sums between registers and spills
// one. So on x86 the form is fixed by inline assembly.
HWY_INLINE void Accumulate(Vector& sum, Vector a, Vector b) {
#if HWY_COMPILER_GCC_ACTUAL && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  auto raw = sum.raw;
  asm("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  sum.raw = raw;
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

// Where a tile is in the result, where its panel of `b` is, and what it prefetches.
struct TilePosition {
  int64_t row, column;
  const void* b;
  float* widened;
  const char* prefetch;
  int64_t prefetch_step;  // from one turn to the next
  int64_t prefetch_gap;   // from the first run to the second
};

// The prefetches of one turn of a tile that is kVectors wide.
template <int kVectors>
HWY_INLINE void PrefetchTurn(const char* first, int64_t step, int64_t gap) {
  if constexpr (kPrefetchRuns == 1) {
    HWY_UNROLL(4) for (int line = 0; line < (kTurnLines * kVectors + kTileVectors - 1) / kTileVectors; ++line) {
      Prefetch(first + 64 * line);
    }
  } else {
    // A product of many rows has time to spare, and takes only the first line of each run.
    HWY_UNROLL(4) for (int line = 0; line < kTurnLines / kPrefetchRuns; ++line) {
      Prefetch(first + 64 * line);
      Prefetch(first + gap + 64 * line);
      if (step <= 64 * (line + 1)) return;
    }
  }
}

template <int kRows, int kVectors>
struct Sums {
  static constexpr int64_t kWidth = kVectors * kLanes;
  Vector v[kRows][kVectors];

  HWY_INLINE void ForEach(auto visit) {
    HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) { HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) visit(i, j); }
  }

  template <class Stored>
  static HWY_INLINE void LoadRight(int64_t k, const Stored* b, float* widened, Vector (&right)[kVectors]) {
    HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) right[j] = Widen(b + j * kLanes);
    if (sizeof(Stored) < sizeof(float) && widened) {
      HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) Whole().Store(right[j], widened + k * kWidth + j * kLanes);
    }
  }

  template <class Stored>
  HWY_INLINE void Add(const float* const (&a)[kRows], int64_t k, const Stored* b, float* widened) {
    Vector right[kVectors];
    LoadRight(k, b, widened, right);
    HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) {
      const Vector left = SplatFactor(a[i][k]);
      HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) Accumulate(v[i][j], left, right[j]);
    }
  }

#if HWY_TARGET_IS_NEON
  template <int kLane, class Stored>
  HWY_INLINE void AddLanes(const float32x4_t (&left)[kRows], int64_t k, const Stored* b, float* widened) {
    Vector right[kVectors];
    LoadRight(k + kLane, b + kLane * kWidth, widened, right);
    ForEach([&](int i, int j) {
#if HWY_COMPILER_GCC_ACTUAL
      // With the intrinsic, GCC moves sums between registers, as it does on x86.
      float32x4_t sum = v[i][j].raw;
      asm("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sum) : "w"(right[j].raw), "w"(left[i]), "i"(kLane));
      v[i][j].raw = sum;
#else
      v[i][j].raw = vfmaq_laneq_f32(v[i][j].raw, right[j].raw, left[i], kLane);
#endif
    });
    // The branch in LoadRight would otherwise make Clang put off all the multiplications until after the last one.
    if (HWY_COMPILER_CLANG && sizeof(Stored) < sizeof(float)) ForEach([&](int i, int j) { Pin(v[i][j].raw); });
    if constexpr (kLane < 3) AddLanes<kLane + 1>(left, k, b, widened);
  }
#endif

  template <class Stored>
  HWY_INLINE void AddTurn(const float* const (&a)[kRows], int64_t k, const Stored* b, float* widened) {
#if HWY_TARGET_IS_NEON
    float32x4_t left[kRows];
    HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) left[i] = vld1q_f32(a[i] + k);
    AddLanes<0>(left, k, b, widened);
#else
    HWY_UNROLL(4) for (int i = 0; i < kTurnDepth; ++i) Add(a, k + i, b + i * kWidth, widened);
#endif
  }

  // Adds the bias and the addend, clamps, and stores the tile. `last` says which lanes of each row's last vector exist.
  template <class Lanes>
  HWY_INLINE void Finish(const Gemm& p, const TilePosition& at, Lanes last) {
    const auto load = [&](const float* row, int j) {
      return j + 1 < kVectors ? Whole().Load(row + j * kLanes) : last.Load(row + j * kLanes);
    };
    if (p.bias) ForEach([&](int i, int j) { v[i][j] += load(p.bias + at.column, j); });
    if (p.addend) {
      const float* addend = p.addend + at.row * p.addend_stride + at.column;
      HWY_UNROLL(8) for (int i = 0; i < kRows; ++i, addend += p.addend_stride) {
        HWY_UNROLL(4) for (int j = 0; j < kVectors; ++j) v[i][j] += load(addend, j);
      }
    }
    const Clamp clamp(p.bounds);
    if (p.bounds.low != -kInfinity) ForEach([&](int i, int j) { v[i][j] = AtLeast(v[i][j], clamp.low); });
    if (p.bounds.high != kInfinity) ForEach([&](int i, int j) { v[i][j] = AtMost(v[i][j], clamp.high); });
    const int64_t c_stride = p.c_stride;
    float* c = p.c + at.row * c_stride + at.column;
    HWY_UNROLL(8) for (int i = 0; i < kRows; ++i, c += c_stride) {
      HWY_UNROLL(4) for (int j = 0; j + 1 < kVectors; ++j) Whole().Store(v[i][j], c + j * kLanes);
      last.Store(v[i][kVectors - 1], c + (kVectors - 1) * kLanes);
    }
  }
};

// Does the work of Sums::Finish for a tile whose last vector is partial, where masks are slow. The caller has spilled
// the tile to `sums`.
HWY_NOINLINE inline void FinishRagged(const Gemm& p, const TilePosition& at, const float* sums, int rows) {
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

template <int kRows>
HWY_INLINE bool AreAllEqual(const float* const (&a)[kRows]) {
  bool equal = true;
  HWY_UNROLL(8) for (int i = 1; i < kRows; ++i) equal = equal && a[i] == a[0];
  return equal;
}

// Computes one tile. `taps` holds the start of each row of `a`, segment by segment. A Softmax or an ArgMax of large
// values depends on equal columns giving equal bits, so tiles of all sizes add their terms in the same order.
template <int kRows, int kVectors, class Stored>
HWY_FLATTEN void Tile(const Gemm& p, const TilePosition& at, const float* const* taps) {
  Sums<kRows, kVectors> sums;
  sums.ForEach([&](int i, int j) { sums.v[i][j] = hn::Zero(kFloats); });
  const auto* b = static_cast<const Stored*>(at.b);
  const char* prefetch = at.prefetch;
  int64_t segments = p.segments;
  do {
    const float* a[kRows];
    HWY_UNROLL(8) for (int i = 0; i < kRows; ++i) a[i] = taps[i];
    taps += p.a_stride;
    if (HWY_UNLIKELY(a[0] == p.padding) && AreAllEqual(a)) {
      b += p.depth * sums.kWidth;
      continue;
    }
    int64_t k = 0;
    for (const int64_t end = p.depth - kTurnDepth; k <= end; k += kTurnDepth, b += kTurnDepth * sums.kWidth) {
      if (kRows <= kMostStreamingRows && kVectors == kTileVectors && p.streams) {
        constexpr int64_t kPiece = kLanes == 16 ? kPanel : kTurnDepth * kPanel;
        HWY_UNROLL(4) for (int64_t i = 0; i < kTurnDepth * kPanel; i += kPiece) {
          PrefetchStream<kPiece * sizeof(Stored)>(b + i);
        }
      } else {
        PrefetchTurn<kVectors>(prefetch, at.prefetch_step, at.prefetch_gap);
        prefetch += at.prefetch_step;
      }
      sums.AddTurn(a, k, b, at.widened);
    }
    HWY_UNROLL(1) for (; k < p.depth; ++k, b += sums.kWidth) sums.Add(a, k, b, at.widened);
  } while (--segments > 0);

  const int64_t last = Lesser(p.columns - at.column - (kVectors - 1) * kLanes, kLanes);
  if constexpr (kMasksAreFree) {
    sums.Finish(p, at, Partial{static_cast<size_t>(last)});
  } else if (last == kLanes || sizeof(Stored) < sizeof(float)) {
    sums.Finish(p, at, Whole());
  } else {
    float spilled[kRows][kPanel];
    sums.ForEach([&](int i, int j) { Whole().Store(sums.v[i][j], spilled[i] + j * kLanes); });
    FinishRagged(p, at, spilled[0], kRows);
  }
}

using TileKernel = void (*)(const Gemm&, const TilePosition&, const float* const*);

template <int... kIndex>
HWY_INLINE TileKernel FloatTile(int64_t rows, int64_t vectors, std::integer_sequence<int, kIndex...> /*all sizes*/) {
  static constexpr TileKernel kTiles[] = {Tile<kIndex / kTileVectors + 1, kIndex % kTileVectors + 1, float>...};
  return kTiles[(rows - 1) * kTileVectors + vectors - 1];
}

template <int... kIndex>
HWY_INLINE TileKernel NarrowTile(int64_t rows, Storage storage, std::integer_sequence<int, kIndex...> /*all sizes*/) {
  static constexpr TileKernel kBFloat16[] = {Tile<kIndex + 1, kTileVectors, hwy::bfloat16_t>...};
  static constexpr TileKernel kFloat16[] = {Tile<kIndex + 1, kTileVectors, hwy::float16_t>...};
  return (storage == Storage::kFloat16 ? kFloat16 : kBFloat16)[rows - 1];
}

// Fetches the tile at `at`, which has `rows` rows, of each of the cold matrices.
HWY_INLINE void FetchCold(const Gemm& p, const TilePosition& at, int64_t rows) {
  for (const Gemm::ColdMatrix& matrix : p.cold) {
    if (!matrix.data) continue;
    const float* row = matrix.data + at.row * matrix.stride + at.column;
    for (int64_t i = 0; i < rows; ++i, row += matrix.stride) {
      HWY_UNROLL(4) for (int64_t j = 0; j < kPanel; j += 16) Prefetch(reinterpret_cast<const char*>(row + j));
    }
  }
}

inline void Multiply(const Gemm& p) {
  const int64_t tiles = (p.rows + kTileRows - 1) / kTileRows, panels = (p.columns + kPanel - 1) / kPanel;
  const int64_t turns = p.depth / kTurnDepth * p.segments;  // iterations of one tile's inner loop
  TilePosition at{0, 0, p.b, nullptr, static_cast<const char*>(p.b), 0, 0};
  if (p.prefetch_bytes > 0 && turns > 0) {
    at.prefetch = static_cast<const char*>(p.prefetch);
    at.prefetch_gap = p.prefetch_bytes / kPrefetchRuns;
    at.prefetch_step = Lesser((at.prefetch_gap - 1) / (turns * tiles * panels) + 1, 64 * kTurnLines / kPrefetchRuns);
  }
  const float* starts[kTileRows];
  for (int64_t rows = 0; at.row < p.rows; at.row += rows) {
    // A tile of very few rows has too few independent sums to hide the latency of the FMA. So the last two tiles share
    // the remaining rows evenly.
    const int64_t left = p.rows - at.row;
    rows = left >= 2 * kTileRows ? kTileRows : left > kTileRows ? (left + 1) / 2 : left;
    for (int64_t i = 0; i < rows && !p.taps; ++i) starts[i] = p.a + (at.row + i) * p.a_stride;
    for (at.column = 0; at.column < p.columns; at.column += kPanel, at.prefetch += at.prefetch_step * turns) {
      const int64_t first = at.column * p.depth * p.segments;
      FetchCold(p, at, rows);
      // Only the first row of tiles reads 16-bit weights. It leaves them as floats in `widened` for the other rows.
      if (p.storage != Storage::kFloat && at.row == 0) {
        at.b = static_cast<const uint16_t*>(p.b) + first;
        at.widened = rows < p.rows ? p.widened + first : nullptr;
        NarrowTile(rows, p.storage, std::make_integer_sequence<int, kTileRows>())(p, at, starts);
        continue;
      }
      at.b = (p.storage == Storage::kFloat ? static_cast<const float*>(p.b) : p.widened) + first;
      const int64_t vectors = Lesser((p.columns - at.column + kLanes - 1) / kLanes, kTileVectors);
      const TileKernel tile = FloatTile(rows, vectors, std::make_integer_sequence<int, kTileRows * kTileVectors>());
      tile(p, at, p.taps ? p.taps + at.row : starts);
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

inline void AddRows(const float* a, const float* b, int64_t b_stride, int64_t count, float* c, int64_t columns) {
  ForEachVector(columns, [&](int64_t j, auto lanes) {
    Vector sums[4] = {lanes.Load(c + j), Splat(0), Splat(0), Splat(0)};
    const auto add = [&](int64_t i, Vector& sum) {
      sum = hn::MulAdd(Splat(a[i]), lanes.Load(b + i * b_stride + j), sum);
    };
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
      HWY_UNROLL(4) for (int chain = 0; chain < 4; ++chain) add(i + chain, sums[chain]);
    }
    for (; i < count; ++i) add(i, sums[0]);
    lanes.Store(sums[0] + sums[1] + (sums[2] + sums[3]), c + j);
  });
}

}  // namespace hb::cpu::HEXBRIDGE_ISA
