// The kernels of a BlockMatMul that may round its activations: each block of a row becomes int8 with a scale of its
// own, and is multiplied by a block of weights exactly, in integers.
//
// Language models have a few activations far above the rest, and most of the error comes from the coarse steps of their
// blocks. So what rounding leaves of such a block is rounded too, and multiplied by the same weights.
//
// Rounded rows are laid out in tiles of kRoundedRows. A tile has an entry for each block, followed by one of remainders
// if any of its rows needs that. An entry holds the RoundedBlock of each row, and then chunks of kChunk values of each
// row. The values of a chunk are in the order in which the weights are unpacked.
#pragma once

#include "backends/cpu/kernels/float/stream.h"
#include "backends/cpu/kernels/quantized/block_panel.h"
#include "backends/cpu/kernels/quantized/dot.h"
#include "backends/cpu/kernels/quantized/register_block.h"

namespace hb::cpu::quantized::HEXBRIDGE_ISA {

inline constexpr int kRoundedRows = HEXBRIDGE_VNNI || HEXBRIDGE_SMMLA ? 6 : 4;
inline constexpr int64_t kChunk = 16, kBlockUnit = HEXBRIDGE_SMMLA ? 8 : 4;
inline constexpr bool kSignedBlocks = HEXBRIDGE_SDOT;

// A block keeps its remainders if its peak is over this many times the mean of its row's. On SmolLM2 that halves the
// error of the logits, for a seventh more products with one row and a third more with six.
inline constexpr float kOutlierRatio = 1.5f;

struct RoundedBlock {
  float scale, sum;  // `sum` is that of the levels
  int32_t offset;    // starts the sum of products with unsigned weights, so that the middle of their range counts as 0
  int32_t is_last;   // 1 in the last entry for a block, and otherwise 0
};

// Room for two entries and a peak for each block.
inline int64_t RoundedRowBytes(const BlockPanel& panel) {
  return panel.blocks * (2 * (sizeof(RoundedBlock) + panel.block_size) + sizeof(float));
}

// Arm's smmla takes rows in pairs. The last of an odd number is paired with whatever is in memory.
constexpr int64_t HeldRows(int64_t rows) { return HEXBRIDGE_SMMLA ? (rows + 1) / 2 * 2 : rows; }

// Where in a chunk the first or the second half of a row's values is.
constexpr int64_t HalfOffset(int64_t row, int half) {
  return HEXBRIDGE_SMMLA ? row / 2 * 32 + half * 16 + row % 2 * 8 : row * 16 + half * 8;
}

// The low halves of a unit's bytes are the weights at even places, and are unpacked first.
HWY_INLINE hn::Vec128<int8_t> InUnpackedOrder(hn::Vec128<int8_t> chunk, int64_t bits) {
  alignas(16) static constexpr int8_t kOrders[2][16] = {{0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15},
                                                        {0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15}};
  return bits == 8 ? chunk : hn::TableLookupBytes(chunk, hn::Load(hn::Full128<int8_t>(), kOrders[kBlockUnit / 8]));
}

// The largest magnitude. As integers, magnitudes keep their order and NaN is the highest. So a NaN reaches the block's
// scale, and the result.
HWY_INLINE float PeakOf(const float* x, int64_t count) {
  IntVector highest = SplatInt(0);
  ForEachVector(count, [&](int64_t i, auto lanes) {
    highest = hn::Max(highest, hn::BitCast(kInts, hn::Abs(lanes.Load(x + i))));
  });
  return hn::GetLane(hn::BitCast(kFloats, hn::MaxOfLanes(kInts, highest)));
}

// Rounds one block of a row, of which `count` values exist, or else what that rounding leaves. Its chunks are
// `chunk_stride` apart. A `peak` of zero gives zeros.
HWY_INLINE RoundedBlock RoundBlock(const BlockPanel& panel, const float* x, int64_t count, float peak,
                                   bool of_remainders, int64_t row, int8_t* chunks, int64_t chunk_stride) {
  const auto load = [&](int64_t i) { return i < count ? LoadUpTo(kFloats, x + i, count - i) : Splat(0); };
  const Vector factor = Splat(peak > 1e-36f ? 127 / peak : 0);
  IntVector sum = SplatInt(0);
  for (int64_t first = 0; first < panel.block_size; first += kChunk, chunks += chunk_stride) {
    alignas(16) int8_t levels[kChunk];
    Unrolled<kChunk / kLanes>([&](int i) {
      const Vector steps = load(first + i * kLanes) * factor;
      IntVector level = Nearest(steps);
      if (of_remainders) level = Nearest((steps - ToFloats(level)) * Splat(254));
      const hn::Rebind<int8_t, Floats> narrow;
      hn::StoreU(hn::DemoteTo(narrow, level), narrow, levels + i * kLanes);
      sum += level;
    });
    const auto chunk = InUnpackedOrder(hn::Load(hn::Full128<int8_t>(), levels), panel.bits);
    const hn::Full64<int8_t> half;
    hn::StoreU(hn::LowerHalf(half, chunk), half, chunks + HalfOffset(row, 0));
    hn::StoreU(hn::UpperHalf(half, chunk), half, chunks + HalfOffset(row, 1));
  }
  const int32_t middle = panel.bits == 4 ? 8 : 128;
  const IntVector total = hn::SumOfLanes(kInts, sum);
  return {peak * (of_remainders ? 1.f / 127 / 254 : 1.f / 127), hn::GetLane(ToFloats(total)),
          hn::GetLane(total * SplatInt(-middle))};
}

HWY_INLINE void RoundTile(const BlockPanel& panel, const float* rows, int64_t stride, int64_t count, int64_t depth,
                          std::byte* entry) {
  const int64_t held = HeldRows(count), entry_bytes = held * (sizeof(RoundedBlock) + panel.block_size);
  float* peaks = reinterpret_cast<float*>(entry + 2 * panel.blocks * entry_bytes);  // [blocks, count]
  float limits[kRoundedRows];
  for (int64_t i = 0; i < count; ++i) {
    float total = 0;
    for (int64_t k = 0, at = i; k < depth; k += panel.block_size, at += count) {
      total += peaks[at] = PeakOf(rows + i * stride + k, Lesser(panel.block_size, depth - k));
    }
    limits[i] = total * (kOutlierRatio / panel.blocks);
  }
  for (int64_t k = 0; k < depth; k += panel.block_size, peaks += count) {
    const auto add_entry = [&](bool of_remainders, bool is_last) {
      auto* headers = reinterpret_cast<RoundedBlock*>(entry);
      for (int64_t i = 0; i < count; ++i) {
        const float peak = !of_remainders || peaks[i] > limits[i] ? peaks[i] : 0;
        headers[i] = RoundBlock(panel, rows + i * stride + k, Lesser(panel.block_size, depth - k), peak, of_remainders,
                                i, reinterpret_cast<int8_t*>(headers + held), held * kChunk);
        headers[i].is_last = is_last;
      }
      entry += entry_bytes;
    };
    bool has_outlier = false;
    for (int64_t i = 0; i < count; ++i) has_outlier |= peaks[i] > limits[i];
    add_entry(false, !has_outlier);
    if (has_outlier) add_entry(true, true);
  }
}

HWY_FLATTEN inline void RoundRows(const BlockPanel& layout, const float* rows, int64_t stride, int64_t count,
                                  int64_t depth, std::byte* rounded) {
  // The bytes that are stored could alias `layout`, but not a copy of it.
  const BlockPanel panel = layout;
  for (int64_t first = 0; first < count; first += kRoundedRows) {
    RoundTile(panel, rows + first * stride, stride, Lesser(kRoundedRows, count - first), depth,
              rounded + first * RoundedRowBytes(panel));
  }
}

HWY_INLINE IntVector LowHalves(IntVector bytes) { return bytes & SplatInt(0x0F0F0F0F); }
HWY_INLINE IntVector HighHalves(IntVector bytes) {
  return hn::BitCast(kInts, hn::ShiftRight<4>(hn::BitCast(kBytes, bytes)));
}

// The integer sums of one block of a tile, over weights less the middle of their range.
template <int kBits, int kRows>
struct BlockSums {
  static constexpr int kHeld = HeldRows(kRows);
  IntVector v[kHeld][kBlockVectors];

  // The weights of a chunk that the `part`th unit of each row's values is multiplied by, as the vector at `index`. Four
  // signed bits become the high half of a byte, which keeps their sign and makes them 16 times too large.
  static HWY_INLINE IntVector Weights(const std::byte* chunk, int part, int index) {
    const std::byte* row = chunk + part * kBits / 8 * kBlockColumns * kBlockUnit;
    const IntVector bytes = hn::LoadU(kInts, reinterpret_cast<const int32_t*>(row) + index * kLanes);
    if constexpr (kBits == 8) return bytes;
    if constexpr (!kSignedBlocks) return part % 2 ? HighHalves(bytes) : LowHalves(bytes);
    const ByteVector pairs = hn::BitCast(kBytes, bytes);
    return hn::BitCast(kInts, part % 2 ? pairs & hn::Set(kBytes, 0xF0) : hn::ShiftLeft<4>(pairs));
  }

  HWY_INLINE explicit BlockSums(const RoundedBlock* headers) {
    Unrolled<kHeld>([&](int i) {
      Unrolled<kBlockVectors>([&](int j) { v[i][j] = SplatInt(kSignedBlocks ? 0 : headers[i].offset); });
    });
  }

  // The sums of each row, for one vector of columns.
  HWY_INLINE void ToRows(int j, Vector (&rows)[kRows]) const {
    Unrolled<kRows>([&](int i) {
#if HEXBRIDGE_SMMLA
      const IntVector first = v[i / 2 * 2][j], second = v[i / 2 * 2 + 1][j];
      const IntVector sums = kRows == 1 ? IntVector(vpaddq_s32(first.raw, second.raw))
                             : i % 2    ? hn::ConcatUpperUpper(kInts, second, first)
                                        : hn::ConcatLowerLower(kInts, second, first);
#else
      const IntVector sums = v[i][j];
#endif
#if HEXBRIDGE_SDOT
      rows[i] = kBits == 4 ? Vector(vcvtq_n_f32_s32(sums.raw, 4)) : ToFloats(sums);
      Pin(rows[i].raw);
#else
      rows[i] = ToFloats(sums);
#endif
    });
  }

  static HWY_INLINE IntVector SplatPart(const int8_t* levels, int row, int part) {
    int32_t unit;
    hwy::CopyBytes<4>(levels + row * kChunk + part * 4, &unit);
    return SplatInt(unit);
  }

#if HEXBRIDGE_SMMLA
  // A vector holds two rows by two columns. The second pair of columns is in the second row of `v`. A lone row would
  // waste half of smmla, so it uses sdot, and a vector then holds two halves of the sum of each of two columns.
  HWY_INLINE void Add(const int8_t* levels, const std::byte* chunk) {
    Unrolled<2>([&](int part) {
      int8x16_t left[kHeld / 2];
      Unrolled<kHeld / 2>([&](int pair) {
        const int8_t* from = levels + HalfOffset(2 * pair, part);
        left[pair] =
            kRows == 1 ? vreinterpretq_s8_s64(vld1q_dup_s64(reinterpret_cast<const int64_t*>(from))) : vld1q_s8(from);
      });
      // There are too few registers to load the second part early, or to keep the packed weights for it.
      if (kRows > 4) {
        Pin(chunk);
        Pin(levels);
      }
      Unrolled<2 * kBlockVectors>([&](int j) {
        const int8x16_t weights = vreinterpretq_s8_s32(Weights(chunk, part, j).raw);
        Unrolled<kHeld / 2>([&](int pair) {
          IntVector& sums = v[2 * pair + j % 2][j / 2];
          sums.raw = kRows == 1 ? vdotq_s32(sums.raw, left[pair], weights) : vmmlaq_s32(sums.raw, left[pair], weights);
          if (kRows > 4) Pin(sums.raw);
        });
      });
    });
  }
#elif HEXBRIDGE_SDOT
  template <int kPart = 0>
  HWY_INLINE void Add(const int8_t* levels, const std::byte* chunk) {
    Unrolled<kBlockVectors>([&](int j) {
      const int8x16_t weights = vreinterpretq_s8_s32(Weights(chunk, kPart, j).raw);
      Unrolled<kRows>(
          [&](int i) { v[i][j].raw = vdotq_laneq_s32(v[i][j].raw, weights, vld1q_s8(levels + i * kChunk), kPart); });
    });
    if constexpr (kPart < 3) Add<kPart + 1>(levels, chunk);
  }
#elif HEXBRIDGE_VNNI
  HWY_INLINE void Add(const int8_t* levels, const std::byte* chunk) {
    Unrolled<4>([&](int part) {
      const IntVector weights[] = {Weights(chunk, part, 0), Weights(chunk, part, 1)};
      Unrolled<kRows>([&](int i) {
        const IntVector left = SplatPart(levels, i, part);
        Unrolled<kBlockVectors>([&](int j) { v[i][j] = Dot(v[i][j], weights[j], left); });
      });
    });
  }
#else
  // Products with four bits of a weight are small enough to be summed as words, with no saturation. So an 8-bit weight
  // is taken in two halves.
  HWY_INLINE void Add(const int8_t* levels, const std::byte* chunk) {
    Unrolled<kBlockVectors * kBits / 4>([&](int pass) {
      const int j = pass % kBlockVectors, is_high = pass / kBlockVectors;
      ByteVector weights[4];
      Unrolled<4>([&](int part) {
        const IntVector bytes = Weights(chunk, part, j);
        weights[part] = hn::BitCast(kBytes, kBits == 4 ? bytes : is_high ? HighHalves(bytes) : LowHalves(bytes));
      });
      Unrolled<kRows>([&](int i) {
        const auto pairs = [&](int part) {
          const auto left = hn::BitCast(hn::ScalableTag<int8_t>(), SplatPart(levels, i, part));
          return hn::SatWidenMulPairwiseAdd(kWords, weights[part], left);
        };
        const WordVector sums = pairs(0) + pairs(1) + pairs(2) + pairs(3);
        v[i][j] = DotWords(v[i][j], hn::BitCast(kInts, sums), SplatInt(is_high ? 0x00100010 : 0x00010001));
      });
    });
  }
#endif
};

// The memory that a tile prefetches: a few lines from `next` for each chunk, which then moves on by `step`. If
// `next` is null, the tile streams its weights.
struct PrefetchCursor {
  const char* next;
  int64_t step;
};

template <int kBits, int kRows>
HWY_FLATTEN void RoundedTile(const BlockPanel& panel, const std::byte* rounded, float* sums, PrefetchCursor prefetch) {
  constexpr int64_t kChunkBytes = kBlockColumns * kChunk * kBits / 8, kHeld = HeldRows(kRows);
  Vector totals[kRows][kBlockVectors];
  Unrolled<kRows>([&](int i) { Unrolled<kBlockVectors>([&](int j) { totals[i][j] = Splat(0); }); });
  BlockReader block(panel);
  const int64_t chunks = panel.block_size / kChunk;
  for (int64_t left = panel.blocks; left > 0;) {
    const auto* headers = reinterpret_cast<const RoundedBlock*>(rounded);
    const auto* levels = reinterpret_cast<const int8_t*>(headers + kHeld);
    const std::byte* weights = block.data + block.header_bytes;
    BlockSums<kBits, kRows> exact(headers);
    int64_t chunk = chunks;
    do {
      if (prefetch.next) {
        Unrolled<kChunkBytes / 64 + 1>([&](int line) { Prefetch(prefetch.next + 64 * line); });
        prefetch.next += prefetch.step;
      } else {
        PrefetchStream<kChunkBytes>(weights);
      }
      exact.Add(levels, weights);
      levels += kHeld * kChunk;
      weights += kChunkBytes;
    } while (--chunk > 0);
    Unrolled<kBlockVectors>([&](int j) {
      Vector rows[kRows];
      exact.ToRows(j, rows);
      if (block.zeros != BlockZeros::kMiddle) {
        const Vector shifts = Splat(block.middle) - block.Zeros(j);
        Unrolled<kRows>([&](int i) { rows[i] = hn::MulAdd(shifts, SplatFactor(headers[i].sum), rows[i]); });
      }
      const Vector scales = block.Scales(j);
      Unrolled<kRows>([&](int i) {
        totals[i][j] = hn::MulAdd(rows[i] * SplatFactor(headers[i].scale), scales, totals[i][j]);
        Pin(totals[i][j].raw);
      });
      // Registers are scarce, so the rows' scales are loaded again for the next columns.
      Pin(headers);
    });
    rounded = reinterpret_cast<const std::byte*>(levels);
    block.data += headers->is_last * (weights - block.data);
    left -= headers->is_last;
  }
  Unrolled<kRows>([&](int i) {
    Unrolled<kBlockVectors>([&](int j) { Whole().Store(totals[i][j], sums + i * kStrip + j * kLanes); });
  });
}

template <int... kIndex>
HWY_INLINE auto RoundedTileFor(int64_t bits, int64_t rows, std::integer_sequence<int, kIndex...> /*all sizes*/) {
  using Function = void (*)(const BlockPanel&, const std::byte*, float*, PrefetchCursor);
  static constexpr Function kTiles[] = {RoundedTile<4, kIndex + 1>..., RoundedTile<8, kIndex + 1>...};
  return kTiles[bits / 8 * kRoundedRows + rows - 1];
}

inline void MultiplyRounded(const BlockPanel& panel, const std::byte* rounded, int64_t rows, float* sums,
                            bool streams) {
  // One tile reads the weights as fast as memory gives them, so it prefetches a fixed distance ahead. Several tiles
  // share the fetching of the next panel.
  constexpr int64_t kAhead = 4096;
  const int64_t tiles = (rows + kRoundedRows - 1) / kRoundedRows, chunks = panel.blocks * panel.block_size / kChunk;
  PrefetchCursor prefetch{reinterpret_cast<const char*>(panel.data) + (tiles == 1 ? kAhead : panel.bytes),
                          (panel.bytes - 1) / (tiles * chunks) + 1};
  if (streams && tiles == 1) prefetch = {};
  for (int64_t row = 0; row < rows; row += kRoundedRows, prefetch.next += prefetch.step * chunks) {
    const auto tile =
        RoundedTileFor(panel.bits, Lesser(kRoundedRows, rows - row), std::make_integer_sequence<int, kRoundedRows>());
    tile(panel, rounded + row * RoundedRowBytes(panel), sums + row * kStrip, prefetch);
  }
}

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
