// The kernels of quantized depthwise convolution. A dot-product instruction sums neighboring bytes or words, but in an
// image those belong to different channels. So the input lines under the window are interleaved first. Each 32-bit
// "cell" then holds the taps of one channel that lie above one another.
#pragma once

#include "backends/cpu/kernels/quantized/dot.h"

namespace hb::cpu::quantized::HEXBRIDGE_ISA {

// Calls visit(offset in the lines, offset in the cells, values left in the run) for each piece of `kStep` values.
template <int64_t kStep>
HWY_INLINE HWY_FLATTEN void ForEachPiece(const StridedRuns& runs, auto visit) {
  const bool is_dense = runs.stride == runs.length;
  const int64_t count = is_dense ? 1 : runs.count, length = is_dense ? runs.count * runs.length : runs.length;
  const int64_t stride = runs.stride;
  for (int64_t run = 0; run < count; ++run) {
    for (int64_t i = 0; i < length; i += kStep) visit(run * stride + i, run * length + i, length - i);
  }
}

HWY_FLATTEN inline void InterleaveBytes(const void* const* lines, const StridedRuns& runs, uint32_t* cells) {
  const ByteVector flip = ByteFlip(SignBit(runs.dtype) != 0);
  const uint8_t* from[4];
  Unrolled<4>([&](int i) { from[i] = static_cast<const uint8_t*>(lines[i]); });
  const auto interleave = [&](auto convert) {
    ForEachPiece<kStripColumns>(runs, [&](int64_t source, int64_t target, int64_t count) {
      const auto line = [&](int i) { return convert(LoadUpTo(kBytes, from[i] + source, count)); };
      hn::StoreInterleaved4(line(0), line(1), line(2), line(3), kBytes, reinterpret_cast<uint8_t*>(cells + target));
    });
  };
  if (hn::GetLane(flip) == 0) return interleave([](ByteVector bytes) { return bytes; });
  interleave([&](ByteVector bytes) { return bytes ^ flip; });
}

template <class Quantized>
HWY_INLINE void InterleaveAsWords(const void* const* lines, const StridedRuns& runs, uint32_t* cells) {
  const auto *upper = static_cast<const Quantized*>(lines[0]), *lower = static_cast<const Quantized*>(lines[1]);
  const DType dtype = runs.dtype;
  ForEachPiece<2 * kLanes>(runs, [&](int64_t source, int64_t target, int64_t count) {
    hn::StoreInterleaved2(LoadWords(upper + source, count, dtype), LoadWords(lower + source, count, dtype), kWords,
                          reinterpret_cast<int16_t*>(cells + target));
  });
}

HWY_FLATTEN inline void InterleaveWords(const void* const* lines, const StridedRuns& runs, uint32_t* cells) {
  if (IsByte(runs.dtype)) {
    InterleaveAsWords<uint8_t>(lines, runs, cells);
  } else {
    InterleaveAsWords<int16_t>(lines, runs, cells);
  }
}

HWY_INLINE IntVector LoadCells(const uint32_t* cells) {
  return hn::BitCast(kInts, hn::LoadU(hn::RebindToUnsigned<Floats>(), cells));
}

// The sums of one vector of channels, over cells of bytes or of words.
template <bool kOfWords>
struct CellSums {
  IntVector sums = hn::Zero(kInts);

  HWY_INLINE void Add(IntVector a, IntVector b) { sums = kOfWords ? DotWords(sums, a, b) : Dot(sums, a, b); }
  HWY_INLINE IntVector Total() const { return sums; }
};

#if HWY_TARGET_IS_NEON
// NEON has no dot product of words. So the two products of a cell are summed apart, and added once at the end.
template <>
struct CellSums<true> {
  int32x4_t low = vdupq_n_s32(0), high = low;

  HWY_INLINE void Add(IntVector a, IntVector b) {
    const int16x8_t x = vreinterpretq_s16_s32(a.raw), y = vreinterpretq_s16_s32(b.raw);
    low = vmlal_s16(low, vget_low_s16(x), vget_low_s16(y));
    high = vmlal_high_s16(high, x, y);
  }
  HWY_INLINE IntVector Total() const { return IntVector(vpaddq_s32(low, high)); }
};
#endif

// Convolves kVectors vectors of channels along a line. If kTaps is not 0 it is the number of taps, and the filter stays
// in registers.
template <bool kOfWords, int kVectors, int kTaps>
HWY_INLINE void ConvolveVectors(const DepthwiseLine& line, int64_t channel) {
  const int64_t pixel_stride = line.pixel_stride, sums_stride = line.sums_stride;
  const uint32_t *cells = line.cells + channel, *filter = line.filter + channel;
  int32_t* out = line.sums + channel;
  IntVector held[kTaps + 1][kVectors];
  int64_t taps[kTaps + 1];
  Unrolled<kTaps>([&](int t) {
    Unrolled<kVectors>([&](int j) { held[t][j] = LoadCells(filter + t * line.filter_stride + j * kLanes); });
    taps[t] = line.taps[t];
  });
  for (int64_t left = line.pixels; left > 0; --left, cells += pixel_stride, out += sums_stride) {
    CellSums<kOfWords> sums[kVectors];
    Unrolled<kTaps>([&](int t) {
      Unrolled<kVectors>([&](int j) { sums[j].Add(LoadCells(cells + taps[t] + j * kLanes), held[t][j]); });
    });
    for (int64_t t = 0; kTaps == 0 && t < line.tap_count; ++t) {
      const uint32_t *in = cells + line.taps[t], *weights = filter + t * line.filter_stride;
      Unrolled<kVectors>([&](int j) { sums[j].Add(LoadCells(in + j * kLanes), LoadCells(weights + j * kLanes)); });
    }
    Unrolled<kVectors>([&](int j) { hn::StoreU(sums[j].Total(), kInts, out + j * kLanes); });
  }
}

template <bool kOfWords>
HWY_FLATTEN void ConvolveLine(const DepthwiseLine& line) {
  // The cells in a 3x3 filter, for which the loop is unrolled.
  constexpr int kUsualTaps = kOfWords ? 6 : 3;
  // With one of NEON's short vectors at a time, the loop would spend most of its instructions on addresses.
  constexpr int kVectors = HWY_TARGET_IS_NEON ? 12 / kUsualTaps : 1;
  for (int64_t channel = 0; channel < line.channels; channel += kVectors * kLanes) {
    if (line.tap_count == kUsualTaps) {
      ConvolveVectors<kOfWords, kVectors, kUsualTaps>(line, channel);
    } else {
      ConvolveVectors<kOfWords, kVectors, 0>(line, channel);
    }
  }
}

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
