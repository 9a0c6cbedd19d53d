// The kernel for convolutions in narrow groups, as in ResNeXt and RegNet. A GEMM for each group would leave lanes or
// registers idle, so here a vector holds neighboring channels, whichever groups they are in.
//
// Channel c and channel c ^ k are in one group for every k below the group's size, which is a power of two. So the
// input is multiplied where it lies, into one sum for each k, and only the finished sums change lanes.
#pragma once

#include "backends/cpu/kernels/float/gemm.h"

namespace hb::cpu::HEXBRIDGE_ISA {

inline constexpr int kGroupPixels = HWY_REGISTERS >= 32 ? 5 : 2;
// How many values of k one pass over the window takes. They must all read the same vector of the input.
inline constexpr int kDistances = 4;

// Moves each lane i to lane i ^ distance.
HWY_INLINE Vector Exchanged(Vector v, int64_t distance) {
  const hn::RebindToSigned<Floats> ints;
  const auto sources = hn::Iota(ints, 0) ^ hn::Set(ints, static_cast<int32_t>(distance));
  return hn::TableLookupLanes(v, hn::IndicesFromVec(kFloats, sources));
}

// The sum over k of Exchanged(sums[k], k).
HWY_INLINE Vector Gathered(const Vector (&sums)[kDistances]) {
  return sums[0] + hn::Reverse2(kFloats, sums[1]) + hn::Reverse4(kFloats, sums[3] + hn::Reverse2(kFloats, sums[2]));
}

// Adds to `totals` what the outputs from column `x` on get from the channels at kDistances, from `distance` on.
HWY_INLINE void AddDistances(const WindowRow& w, int64_t x, int64_t channel, auto lanes, int64_t distance,
                             Vector (&totals)[kGroupPixels]) {
  const int64_t source = channel ^ (distance / kLanes * kLanes), tap_size = w.group * w.channels;
  const float* filter = w.filter + distance * w.channels + source;
  Sums<kGroupPixels, kDistances> sums;
  sums.ForEach([&](int i, int k) { sums.v[i][k] = Splat(0); });
  for (int64_t ky = 0; ky < w.height; ++ky) {
    if (!w.rows[ky]) continue;
    for (int64_t kx = 0; kx < w.width; ++kx) {
      Vector weights[kDistances];
      const float* tap = filter + (ky * w.width + kx) * tap_size;
      HWY_UNROLL(4) for (int k = 0; k < kDistances; ++k) weights[k] = lanes.Load(tap + k * w.channels);
      int64_t column = x * w.stride - w.left + kx * w.dilation;
      const float* row = w.rows[ky] + source;
      HWY_UNROLL(5) for (int i = 0; i < kGroupPixels; ++i, column += w.stride) {
        if (HWY_UNLIKELY(static_cast<uint64_t>(column) >= w.input_width)) continue;
        const Vector input = lanes.Load(row + column * w.input_stride);
        HWY_UNROLL(4) for (int k = 0; k < kDistances; ++k) Accumulate(sums.v[i][k], input, weights[k]);
      }
    }
  }
  HWY_UNROLL(5) for (int i = 0; i < kGroupPixels; ++i) totals[i] += Exchanged(Gathered(sums.v[i]), distance % kLanes);
}

HWY_FLATTEN inline void NarrowGroups(const WindowRow& row) {
  const WindowRow w = row;
  ForEachVector(w.channels, [&](int64_t channel, auto lanes) {
    for (int64_t x = 0; x < w.output_width; x += kGroupPixels) {
      Vector totals[kGroupPixels];
      HWY_UNROLL(5) for (Vector& total : totals) total = w.bias ? lanes.Load(w.bias + channel) : Splat(0);
      for (int64_t distance = 0; distance < w.group; distance += kDistances) {
        AddDistances(w, x, channel, lanes, distance, totals);
      }
      const Clamp clamp(w.bounds);
      for (int64_t i = 0; i < Lesser(kGroupPixels, w.output_width - x); ++i) {
        lanes.Store(clamp(totals[i]), w.output + (x + i) * w.output_stride + channel);
      }
    }
  });
}

}  // namespace hb::cpu::HEXBRIDGE_ISA
