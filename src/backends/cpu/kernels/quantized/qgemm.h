// The integer GEMM kernel, behind every quantized MatMul and dense convolution. It computes the result in tiles whose
// sums stay in registers for the whole depth.
#pragma once

#include "backends/cpu/kernels/quantized/dot.h"

namespace hb::cpu::quantized::HEXBRIDGE_ISA {

inline constexpr int kRowsOfTile = HWY_TARGET_IS_NEON && !HEXBRIDGE_SMMLA ? 4 : 6;
inline constexpr int kVectorsOfTile = HWY_REGISTERS >= 32 ? 4 : 2;
// A strip is packed as panels of this many columns, each [depth / group][columns][group].
inline constexpr int64_t kPanelColumns = kVectorsOfTile * kLanes;
inline constexpr int64_t kGroupBytes = kGroup * kLhsValueBytes, kPackedVector = kGroup * kLanes;

struct TileTask {
  const std::byte* a;
  const int64_t* rows;
  const ByteSpan *spans, *spans_end;
  const int8_t* b;
  int32_t* sums;
  const char* prefetch;
  int64_t prefetch_step;
};

// The sums of one tile. kWide says that the right operand is packed as words too, as it is for Winograd's method.
template <int kRows, int kVectors, bool kWide>
struct Accumulators {
  static constexpr int64_t kVectorBytes = kWide ? 4 * kLanes : kPackedVector;
  // Arm's smmla keeps two rows by two columns in a vector, so there the number of rows is rounded up to even.
  static constexpr int kHeld = HEXBRIDGE_SMMLA ? (kRows + 1) / 2 * 2 : kRows;
  IntVector v[kHeld][kVectors];

  HWY_INLINE Accumulators() {
    Unrolled<kHeld>([&](int i) { Unrolled<kVectors>([&](int j) { v[i][j] = hn::Zero(kInts); }); });
  }

#if HEXBRIDGE_SMMLA
  HWY_INLINE void Add(const std::byte* const (&a)[kRows], int64_t k, const int8_t* b) {
    const auto load = [&](int i) {
      uint8x8_t group = vld1_u8(reinterpret_cast<const uint8_t*>(a[i < kRows ? i : 0] + k));
      Pin(group);
      return group;
    };
    uint8x16_t left[kHeld / 2];
    Unrolled<kHeld / 2>([&](int pair) { left[pair] = vcombine_u8(load(2 * pair), load(2 * pair + 1)); });
    Unrolled<kVectors>([&](int j) {
      const int8x16_t right[] = {vld1q_s8(b + 32 * j), vld1q_s8(b + 32 * j + 16)};
      Unrolled<kHeld>([&](int i) { v[i][j].raw = vusmmlaq_s32(v[i][j].raw, left[i / 2], right[i % 2]); });
      Unrolled<kHeld>([&](int i) { Pin(v[i][j].raw); });
    });
  }

  HWY_INLINE IntVector At(int i, int j) const {
    const IntVector first = v[i / 2 * 2][j], second = v[i / 2 * 2 + 1][j];
    return i % 2 ? hn::ConcatUpperUpper(kInts, second, first) : hn::ConcatLowerLower(kInts, second, first);
  }
#else
  static HWY_INLINE IntVector LoadWeights(const int8_t* b) {
    if constexpr (kLhsFormat == LhsFormat::kWords && !kWide) {
      return hn::BitCast(kInts, hn::PromoteTo(kWords, hn::LoadU(hn::Rebind<int8_t, decltype(kWords)>(), b)));
    } else {
      return hn::BitCast(kInts, hn::LoadU(hn::ScalableTag<int8_t>(), b));
    }
  }

  HWY_INLINE void Add(const std::byte* const (&a)[kRows], int64_t k, const int8_t* b) {
    IntVector right[kVectors];
    Unrolled<kVectors>([&](int j) { right[j] = LoadWeights(b + j * kVectorBytes); });
    Unrolled<kRows>([&](int i) {
      int32_t group;
      hwy::CopyBytes<4>(a[i] + k, &group);
      const IntVector left = SplatInt(group);
      Unrolled<kVectors>(
          [&](int j) { v[i][j] = kWide ? DotWords(v[i][j], left, right[j]) : Dot(v[i][j], left, right[j]); });
    });
  }

  HWY_INLINE IntVector At(int i, int j) const { return v[i][j]; }
#endif

#if HEXBRIDGE_SDOT && !HEXBRIDGE_SMMLA
  template <int kLane>
  HWY_INLINE void AddLane(const int8x16_t (&left)[kRows], const int8_t* b) {
    Unrolled<kVectors>([&](int j) {
      const int8x16_t right = vld1q_s8(b + (kLane * kVectors + j) * kPackedVector);
      Unrolled<kRows>([&](int i) { v[i][j].raw = vdotq_laneq_s32(v[i][j].raw, right, left[i], kLane); });
    });
  }

  HWY_INLINE void AddFourGroups(const std::byte* const (&a)[kRows], int64_t k, const int8_t* b) {
    int8x16_t left[kRows];
    Unrolled<kRows>([&](int i) { left[i] = vld1q_s8(reinterpret_cast<const int8_t*>(a[i] + k)); });
    AddLane<0>(left, b);
    AddLane<1>(left, b);
    AddLane<2>(left, b);
    AddLane<3>(left, b);
  }
#endif
};

// Computes one tile. It advances `task.b` and `task.prefetch`, so that the next call continues where this one ended.
template <int kRows, int kVectors, bool kWide>
HWY_FLATTEN void Tile(TileTask& task) {
  Accumulators<kRows, kVectors, kWide> sums;
  const std::byte* a[kRows];
  Unrolled<kRows>([&](int i) { a[i] = task.a + task.rows[i]; });
  const int8_t* b = task.b;
  const char* prefetch = task.prefetch;
  const int64_t prefetch_step = task.prefetch_step;
  const ByteSpan* span = task.spans;
  do {
    int64_t k = span->begin;
#if HEXBRIDGE_SDOT && !HEXBRIDGE_SMMLA
    for (; k + 16 <= span->end; k += 16, b += 4 * kVectors * kPackedVector, prefetch += 4 * prefetch_step) {
      Prefetch(prefetch);
      sums.AddFourGroups(a, k, b);
    }
    if (k == span->end) continue;
#endif
    const int64_t end = span->end;
    do {
      Prefetch(prefetch);
      prefetch += prefetch_step;
      sums.Add(a, k, b);
      b += kVectors * sums.kVectorBytes;
      // Otherwise GCC works out where these end a second time, after each span.
      Pin(b);
      Pin(prefetch);
    } while ((k += kGroupBytes) < end);
  } while (++span != task.spans_end);
  int32_t* out = task.sums;
  task.b = b;
  task.prefetch = prefetch;
  Unrolled<kRows>([&](int i) {
    Unrolled<kVectors>([&](int j) { hn::StoreU(sums.At(i, j), kInts, out + i * kStripColumns + j * kLanes); });
  });
}

using TileFunction = void (*)(TileTask&);

template <bool kWide, int... kIndex>
HWY_INLINE TileFunction TileAmong(int64_t index, std::integer_sequence<int, kIndex...> /*all sizes*/) {
  static constexpr TileFunction kTiles[] = {Tile<kIndex / kVectorsOfTile + 1, kIndex % kVectorsOfTile + 1, kWide>...};
  return kTiles[index];
}

// Chooses the tile function for `rows` rows and for a panel that starts `columns` before the end of the strip.
template <bool kWide = false>
HWY_INLINE TileFunction TileFor(int64_t rows, int64_t columns) {
  const int64_t vectors = (Lesser(columns, kPanelColumns) + kLanes - 1) / kLanes;
  return TileAmong<kWide>((rows - 1) * kVectorsOfTile + vectors - 1,
                          std::make_integer_sequence<int, kRowsOfTile * kVectorsOfTile>());
}

// A long sum of 16-bit values would overflow 32 bits. So this runs the tile on at most kLongestSpan values at a time,
// and adds the low byte of each partial sum to one row of sums, and the remaining bits to another.
HWY_INLINE void SplitTile(TileFunction tile, int64_t rows, TileTask& task) {
  HWY_ALIGN int32_t part[kRowsOfTile][kStripColumns];
  int32_t* const out = task.sums;
  const ByteSpan *const first = task.spans, *const last = task.spans_end;
  for (task.sums = part[0]; task.spans != last; task.spans = task.spans_end) {
    int64_t room = kLongestSpan * kLhsValueBytes;
    for (task.spans_end = task.spans; task.spans_end != last; ++task.spans_end) {
      if ((room -= task.spans_end->end - task.spans_end->begin) < 0) break;
    }
    tile(task);
    for (int64_t i = 0; i < rows; ++i) {
      Unrolled<kVectorsOfTile>([&](int j) {
        int32_t *high = out + 2 * i * kStripColumns + j * kLanes, *low = high + kStripColumns;
        const auto add = [&](IntVector v, int32_t* to) {
          hn::StoreU(task.spans == first ? v : v + hn::LoadU(kInts, to), kInts, to);
        };
        const IntVector sum = hn::Load(kInts, part[i] + j * kLanes);
        add(hn::ShiftRight<8>(sum), high);
        add(sum & SplatInt(255), low);
      });
    }
  }
  task.spans = first;
}

template <bool kWide>
HWY_FLATTEN void MultiplyStrip(const QGemmArgs& p) {
  TileTask task{p.a, p.rows, p.spans, p.spans + p.span_count, p.b, p.sums, reinterpret_cast<const char*>(p.b), 0};
  if (p.prefetch_bytes > 0) {
    const int64_t tiles = (p.row_count + kRowsOfTile - 1) / kRowsOfTile * ((p.columns - 1) / kPanelColumns + 1);
    task.prefetch = reinterpret_cast<const char*>(p.prefetch);
    task.prefetch_step = Lesser((p.prefetch_bytes - 1) / (tiles * (p.depth / (kWide ? 2 : kGroup))) + 1, 64);
  }
  const bool splits = kLhsFormat == LhsFormat::kWords && !kWide && p.splits;
  for (int64_t row = 0, rows = 0; row < p.row_count; row += rows) {
    // A tile of very few rows has too few independent sums to hide the instruction's latency. So the last two tiles
    // share the remaining rows evenly.
    const int64_t left = p.row_count - row;
    rows = left >= 2 * kRowsOfTile ? kRowsOfTile : left > kRowsOfTile ? (left + 1) / 2 : left;
    task.rows = p.rows + row;
    task.b = p.b;
    for (int64_t column = 0; column < p.columns; column += kPanelColumns) {
      const TileFunction tile = TileFor<kWide>(rows, p.columns - column);
      task.sums = p.sums + (splits ? 2 * row : row) * kStripColumns + column;
      if (splits) {
        SplitTile(tile, rows, task);
      } else {
        tile(task);
      }
    }
  }
}

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
