// The kernels of BlockMatMul: float activations times block-quantized weights of 4 or 8 bits.
#pragma once

#include "backends/cpu/kernels/quantized/block_panel.h"

namespace hb::cpu::quantized::HEXBRIDGE_ISA {

// Prepares a row of activations for BlockDots. To save a shift for each weight, that kernel only masks a weight out of
// its 16 bits, which leaves it too large by a power of two. So the matching activation is divided by that power here.
// Each block's activations are followed by their sum, which the kernel multiplies by the zero point.
HWY_FLATTEN inline void PrepareRow(const BlockPanel& panel, const float* row, int64_t depth, float* prepared) {
  const IntVector shifts = (hn::Iota(kInts, 0) * SplatInt(static_cast<int32_t>(panel.bits))) & SplatInt(15);
  const Vector factors = hn::BitCast(kFloats, hn::ShiftLeft<23>(SplatInt(127) - shifts));
  for (int64_t first = 0; first < depth; first += panel.block_size, prepared += panel.block_size + 1) {
    const int64_t count = Lesser(panel.block_size, depth - first);
    Vector sum = Splat(0);
    for (int64_t i = 0; i < panel.block_size; i += kLanes) {
      const Vector x = i < count ? LoadUpTo(kFloats, row + first + i, count - i) : Splat(0);
      Whole().Store(x * factors, prepared + i);
      sum += x;
    }
    prepared[panel.block_size] = hn::ReduceSum(kFloats, sum);
  }
}

template <int kBits>
HWY_INLINE void DotsOfBits(const BlockPanel& panel, const float* x, float* out) {
  constexpr int kPerHalf = 16 / kBits;
  // With one row, as when a token is generated, every weight comes from main memory. So the kernel prefetches this many
  // bytes ahead.
  constexpr int64_t kAhead = 3072;
  const int64_t word_rows = panel.block_size / (2 * kPerHalf);
  BlockReader block(panel);
  Vector totals[kBlockVectors] = {Splat(0), Splat(0)};
  const auto fetch = [](const std::byte* row) {
    Unrolled<(kWordRowBytes + 63) / 64>([&](int line) { hwy::Prefetch(row + kAhead + 64 * line); });
  };
  for (int64_t left = panel.blocks; left > 0; --left, ++x) {
    Vector sums[2][kBlockVectors] = {{Splat(0), Splat(0)}, {Splat(0), Splat(0)}};
    fetch(block.data);
    fetch(block.data + kWordRowBytes);
    for (int64_t row = 0; row < word_rows; ++row, x += 2 * kPerHalf) {
      fetch(block.data + block.header_bytes + row * kWordRowBytes);
      IntVector halves[2][kBlockVectors];
      Unrolled<kBlockVectors>([&](int j) { halves[1][j] = hn::ShiftRight<16>(halves[0][j] = block.Words(row, j)); });
      Unrolled<2 * kPerHalf>([&](int i) {
        const int half = i % 2, position = i / 2;
        const IntVector mask = SplatInt(((1 << kBits) - 1) << (position * kBits));
        const Vector left = Splat(x[half * kPerHalf + position]);
        Unrolled<kBlockVectors>(
            [&](int j) { sums[half][j] = hn::MulAdd(left, ToFloats(halves[half][j] & mask), sums[half][j]); });
      });
    }
    Unrolled<kBlockVectors>([&](int j) {
      totals[j] =
          hn::MulAdd(hn::NegMulAdd(Splat(*x), block.Zeros(j), sums[0][j] + sums[1][j]), block.Scales(j), totals[j]);
    });
    block.data += block.header_bytes + word_rows * kWordRowBytes;
  }
  Unrolled<kBlockVectors>([&](int j) { Whole().Store(totals[j], out + j * kLanes); });
}

HWY_FLATTEN inline void BlockDots(const BlockPanel& panel, const float* prepared, float* sums) {
  if (panel.bits == 4) {
    DotsOfBits<4>(panel, prepared, sums);
  } else {
    DotsOfBits<8>(panel, prepared, sums);
  }
}

template <int kBits>
HWY_INLINE void WidenBits(const BlockPanel& panel, int64_t first, int64_t count, float* dequantized, int64_t stride) {
  constexpr int kPerWord = 32 / kBits;
  const int64_t word_rows = panel.block_size / kPerWord;
  BlockReader block(panel);
  const int64_t block_bytes = block.header_bytes + word_rows * kWordRowBytes;
  block.data += first / panel.block_size * block_bytes;
  for (int64_t row = first % panel.block_size / kPerWord; count > 0;
       count -= kPerWord, dequantized += kPerWord * stride) {
    Unrolled<kBlockVectors>([&](int j) {
      const Vector scales = block.Scales(j), zeros = block.Zeros(j);
      IntVector words = block.Words(row, j);
      Unrolled<kPerWord>([&](int i) {
        Whole().Store((ToFloats(words & SplatInt((1 << kBits) - 1)) - zeros) * scales,
                      dequantized + i * stride + j * kLanes);
        words = hn::ShiftRight<kBits>(words);
      });
    });
    if (++row < word_rows) continue;
    row = 0;
    block.data += block_bytes;
  }
}

HWY_FLATTEN inline void WidenBlocks(const BlockPanel& panel, int64_t first, int64_t count, float* dequantized,
                                    int64_t stride) {
  if (panel.bits == 4) {
    WidenBits<4>(panel, first, count, dequantized, stride);
  } else {
    WidenBits<8>(panel, first, count, dequantized, stride);
  }
}

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
