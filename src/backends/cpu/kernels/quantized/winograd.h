// The transforms of Winograd's F(4x4, 3x3) in integers. Intermediate sums may wrap around, since all arithmetic is
// modulo 2^32 and only the result must fit.
#pragma once

#include "backends/cpu/kernels/quantized/dot.h"

namespace hb::cpu::quantized::HEXBRIDGE_ISA {

// The input transform along one axis. Over both axes, the magnitudes of a point's coefficients add up to at most 100,
// so any input bytes give a result that fits a word.
HWY_INLINE void TransformInputLine(auto in, auto out) {
  const WordVector d0 = in(0), d1 = in(1), d2 = in(2), d3 = in(3), d4 = in(4), d5 = in(5);
  const WordVector even = d4 - hn::ShiftLeft<2>(d2), odd = d3 - hn::ShiftLeft<2>(d1);
  const WordVector near_even = d4 - d2, rise = d3 - d1, near_odd = rise + rise;
  out(0, hn::ShiftLeft<2>(d0 - d2) + near_even);
  out(1, even + odd);
  out(2, even - odd);
  out(3, near_even + near_odd);
  out(4, near_even - near_odd);
  out(5, d5 - d3 - hn::ShiftLeft<2>(rise));
}

HWY_FLATTEN inline void TransformInputTile(const uint8_t* const* pixels, DType dtype, int64_t channels, int16_t* points,
                                           int64_t point_stride) {
  for (int64_t c = 0; c < channels; c += 2 * kLanes) {
    WordVector half[6][6];
    for (int y = 0; y < 6; ++y) {
      TransformInputLine([&](int x) { return LoadWords(pixels[6 * y + x] + c, channels - c, dtype); },
                         [&](int x, WordVector v) { half[y][x] = v; });
    }
    for (int x = 0; x < 6; ++x) {
      TransformInputLine([&](int y) { return half[y][x]; },
                         [&](int y, WordVector v) { hn::StoreU(v, kWords, points + (6 * y + x) * point_stride + c); });
    }
  }
}

// The output transform along one axis. The filter's last point was divided by 4 to fit a word, so in(5) is multiplied
// by 4 here.
HWY_INLINE void TransformOutputLine(auto in, auto out) {
  const IntVector near_sum = in(1) + in(2), near_gap = in(1) - in(2), far_sum = in(3) + in(4), far_gap = in(3) - in(4);
  out(0, in(0) + near_sum + far_sum);
  out(1, near_gap + far_gap + far_gap);
  out(2, near_sum + hn::ShiftLeft<2>(far_sum));
  out(3, near_gap + hn::ShiftLeft<2>(far_gap + far_gap + in(5)));
}

// The transforms give 576 = 9 * 64 times the true sum. Multiplying by the inverse of 9 modulo 2^32 and shifting by 6
// divides that out exactly.
HWY_FLATTEN inline void TransformOutputTile(const int32_t* points, int64_t point_stride, int64_t columns, int32_t* sums,
                                            int64_t line_stride) {
  const IntVector ninth = SplatInt(0x38E38E39);
  for (int64_t c = 0; c < columns; c += kLanes) {
    IntVector half[6][4];
    Unrolled<6>([&](int y) {
      TransformOutputLine([&](int x) { return hn::LoadU(kInts, points + (6 * y + x) * point_stride + c); },
                          [&](int x, IntVector v) { half[y][x] = v; });
    });
    Unrolled<4>([&](int x) {
      TransformOutputLine([&](int y) { return half[y][x]; },
                          [&](int y, IntVector v) {
                            hn::StoreU(hn::ShiftRight<6>(v * ninth), kInts,
                                       sums + y * line_stride + x * kStripColumns + c);
                          });
    });
  }
}

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
