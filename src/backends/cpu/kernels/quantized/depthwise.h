// The kernels of quantized depthwise convolution. A dot-product instruction sums neighboring bytes or words, but in an
// image those belong to different channels. So the input lines under the window are interleaved first. Each 32-bit
// "cell" then holds the taps of one channel that lie above one another.
#pragma once

#include "backends/cpu/kernels/quantized/dot.h"

namespace hb::cpu::quantized::HEXBRIDGE_ISA {

// Calls visit(offset in the lines, offset in the cells, values left in the run) for each piece of `kStep` values.
template <int64_t kStep>
HWY_INLINE void ForEachPiece(const StridedRuns& runs, auto visit) {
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
  ForEachPiece<kStripColumns>(runs, [&](int64_t source, int64_t target, int64_t count) {
    const auto line = [&](int i) { return LoadUpTo(kBytes, from[i] + source, count) ^ flip; };
    hn::StoreInterleaved4(line(0), line(1), line(2), line(3), kBytes, reinterpret_cast<uint8_t*>(cells + target));
  });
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

// Convolves one vector of channels along a line. If kTaps is not 0 it is the number of taps, and the filter stays in
// registers.
template <auto kDot, int kTaps>
HWY_INLINE void ConvolveVector(const DepthwiseLine& line, int64_t channel) {
  const int64_t pixel_stride = line.pixel_stride, sums_stride = line.sums_stride;
  const uint32_t *cells = line.cells + channel, *filter = line.filter + channel;
  int32_t* out = line.sums + channel;
  IntVector held[kTaps + 1];
  int64_t taps[kTaps + 1];
  Unrolled<kTaps>([&](int t) {
    held[t] = LoadCells(filter + t * line.filter_stride);
    taps[t] = line.taps[t];
  });
  for (int64_t left = line.pixels; left > 0; --left, cells += pixel_stride, out += sums_stride) {
    IntVector sum = hn::Zero(kInts);
    Unrolled<kTaps>([&](int t) { sum = kDot(sum, LoadCells(cells + taps[t]), held[t]); });
    for (int64_t t = 0; kTaps == 0 && t < line.tap_count; ++t) {
      sum = kDot(sum, LoadCells(cells + line.taps[t]), LoadCells(filter + t * line.filter_stride));
    }
    hn::StoreU(sum, kInts, out);
  }
}

// kUsualTaps is the number of cells in a 3x3 filter, for which the loop is unrolled.
template <auto kDot, int kUsualTaps>
HWY_FLATTEN void ConvolveLine(const DepthwiseLine& line) {
  for (int64_t channel = 0; channel < line.channels; channel += kLanes) {
    if (line.tap_count == kUsualTaps) {
      ConvolveVector<kDot, kUsualTaps>(line, channel);
    } else {
      ConvolveVector<kDot, 0>(line, channel);
    }
  }
}

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
