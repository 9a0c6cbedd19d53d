// The kernels of a BlockMatMul that may round its activations: each block of a row becomes int8 with a scale of its
// own, and is multiplied by a block of weights exactly, in integers.
//
// Rounded rows are laid out in tiles of kRoundedRows. For each block, a tile holds the RoundedBlock of each row, and
// then chunks of kChunk values of each row. The values of a chunk are in the order in which the weights are unpacked.
#pragma once

#include "backends/cpu/kernels/float/stream.h"
#include "backends/cpu/kernels/quantized/block_panel.h"
#include "backends/cpu/kernels/quantized/dot.h"
#include "backends/cpu/kernels/quantized/register_block.h"

namespace hb::cpu::quantized::HEXBRIDGE_ISA {

inline constexpr int kRoundedRows = HEXBRIDGE_VNNI || HEXBRIDGE_SMMLA ? 6 : 4;
inline constexpr int64_t kChunk = 16, kBlockUnit = HEXBRIDGE_SMMLA ? 8 : 4;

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

// Rounds one block of a row, of which `count` values exist. Its chunks are `chunk_stride` apart.
HWY_INLINE RoundedBlock RoundBlock(const BlockPanel& panel, const float* x, int64_t count, int64_t row, int8_t* chunks,
                                   int64_t chunk_stride) {
  const auto load = [&](int64_t i) { return i < count ? LoadUpTo(kFloats, x + i, count - i) : Splat(0); };
  // As integers, the magnitudes keep their order and NaN is the highest. So a NaN reaches the scale, and the result.
  IntVector highest = SplatInt(0), sum = SplatInt(0);
  for (int64_t i = 0; i < count; i += kLanes) highest = hn::Max(highest, hn::BitCast(kInts, hn::Abs(load(i))));
  const float peak = hn::GetLane(hn::BitCast(kFloats, hn::MaxOfLanes(kInts, highest)));
  const Vector factor = Splat(peak > 1e-36f ? 127 / peak : 0);
  for (int64_t first = 0; first < panel.block_size; first += kChunk, chunks += chunk_stride) {
    alignas(16) int8_t levels[kChunk];
    Unrolled<kChunk / kLanes>([&](int i) {
      const IntVector level = Nearest(load(first + i * kLanes) * factor);
      const hn::Rebind<int8_t, Floats> narrow;
      hn::StoreU(hn::DemoteTo(narrow, level), narrow, levels + i * kLanes);
      sum += level;
    });
    const auto chunk = InUnpackedOrder(hn::Load(hn::Full128<int8_t>(), levels), panel.bits);
    const hn::Full64<int8_t> half;
    hn::StoreU(hn::LowerHalf(half, chunk), half, chunks + HalfOffset(row, 0));
    hn::StoreU(hn::UpperHalf(half, chunk), half, chunks + HalfOffset(row, 1));
  }
  // Arm's instructions take signed bytes, so there 8-bit weights are centered as they are loaded.
  const int32_t middle = panel.bits == 4 ? 8 : HEXBRIDGE_SDOT ? 0 : 128;
  const IntVector total = hn::SumOfLanes(kInts, sum);
  return {peak * (1.f / 127), hn::GetLane(ToFloats(total)), hn::GetLane(total * SplatInt(-middle))};
}

HWY_FLATTEN inline void RoundRows(const BlockPanel& layout, const float* rows, int64_t stride, int64_t count,
                                  int64_t depth, std::byte* rounded) {
  const BlockPanel panel = layout;
  for (int64_t first = 0; first < count; first += kRoundedRows) {
    const int64_t tile_rows = Lesser(kRoundedRows, count - first), held = HeldRows(tile_rows);
    for (int64_t k = 0; k < depth; k += panel.block_size, rounded += held * (sizeof(RoundedBlock) + panel.block_size)) {
      auto* headers = reinterpret_cast<RoundedBlock*>(rounded);
      for (int64_t i = 0; i < tile_rows; ++i) {
        headers[i] = RoundBlock(panel, rows + (first + i) * stride + k, Lesser(panel.block_size, depth - k), i,
                                reinterpret_cast<int8_t*>(headers + held), held * kChunk);
      }
    }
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

  // The weights of a chunk that the `part`th unit of each row's values is multiplied by, as the vector at `index`.
  static HWY_INLINE IntVector Weights(const std::byte* chunk, int part, int index) {
    const std::byte* row = chunk + part * kBits / 8 * kBlockColumns * kBlockUnit;
    const IntVector bytes = hn::LoadU(kInts, reinterpret_cast<const int32_t*>(row) + index * kLanes);
    if constexpr (kBits == 4) return part % 2 ? HighHalves(bytes) : LowHalves(bytes);
    return HEXBRIDGE_SDOT ? bytes ^ hn::BitCast(kInts, hn::Set(kBytes, 0x80)) : bytes;
  }

#if HEXBRIDGE_SMMLA
  // A vector holds two rows by two columns. The second pair of columns is in the second row of `v`.
  HWY_INLINE explicit BlockSums(const RoundedBlock* headers) {
    Unrolled<kHeld / 2>([&](int pair) {
      const int32x4_t start = vcombine_s32(vdup_n_s32(headers[2 * pair].offset),
                                           vdup_n_s32(headers[2 * pair + (2 * pair + 1 < kRows)].offset));
      Unrolled<2 * kBlockVectors>([&](int j) { v[2 * pair + j % 2][j / 2].raw = start; });
    });
  }

  HWY_INLINE void Add(const int8_t* levels, const std::byte* chunk) {
    Unrolled<2>([&](int part) {
      Unrolled<2 * kBlockVectors>([&](int j) {
        const int8x16_t weights = vreinterpretq_s8_s32(Weights(chunk, part, j).raw);
        Unrolled<kHeld / 2>([&](int pair) {
          int32x4_t& sums = v[2 * pair + j % 2][j / 2].raw;
          sums = vmmlaq_s32(sums, vld1q_s8(levels + HalfOffset(2 * pair, part)), weights);
        });
      });
    });
  }

  HWY_INLINE IntVector At(int i, int j) const {
    const IntVector first = v[i / 2 * 2][j], second = v[i / 2 * 2 + 1][j];
    return i % 2 ? hn::ConcatUpperUpper(kInts, second, first) : hn::ConcatLowerLower(kInts, second, first);
  }
#else
  HWY_INLINE explicit BlockSums(const RoundedBlock* headers) {
    Unrolled<kRows>([&](int i) { Unrolled<kBlockVectors>([&](int j) { v[i][j] = SplatInt(headers[i].offset); }); });
  }

  HWY_INLINE IntVector At(int i, int j) const { return v[i][j]; }

  static HWY_INLINE IntVector SplatPart(const int8_t* levels, int row, int part) {
    int32_t unit;
    hwy::CopyBytes<4>(levels + row * kChunk + part * 4, &unit);
    return SplatInt(unit);
  }

#if HEXBRIDGE_SDOT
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
  for (int64_t left = panel.blocks; left > 0; --left) {
    const auto* headers = reinterpret_cast<const RoundedBlock*>(rounded);
    const auto* levels = reinterpret_cast<const int8_t*>(headers + kHeld);
    const std::byte* weights = block.data + block.header_bytes;
    BlockSums<kBits, kRows> exact(headers);
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      if (prefetch.next) {
        Unrolled<kChunkBytes / 64 + 1>([&](int line) { Prefetch(prefetch.next + 64 * line); });
        prefetch.next += prefetch.step;
      } else {
        PrefetchStream<kChunkBytes>(weights);
      }
      exact.Add(levels, weights);
      levels += kHeld * kChunk;
      weights += kChunkBytes;
    }
    Unrolled<kBlockVectors>([&](int j) {
      const Vector scales = block.Scales(j);
      const auto add = [&](auto sum_of) {
        Unrolled<kRows>(
            [&](int i) { totals[i][j] = hn::MulAdd(sum_of(i) * Splat(headers[i].scale), scales, totals[i][j]); });
      };
      if (block.zeros == BlockZeros::kMiddle) return add([&](int i) { return ToFloats(exact.At(i, j)); });
      const Vector shifts = Splat(block.middle) - block.Zeros(j);
      add([&](int i) { return hn::MulAdd(shifts, Splat(headers[i].sum), ToFloats(exact.At(i, j))); });
    });
    rounded = reinterpret_cast<const std::byte*>(levels);
    block.data = weights;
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
    tile(panel, rounded + row * panel.blocks * (sizeof(RoundedBlock) + panel.block_size), sums + row * kStrip,
         prefetch);
  }
}

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
