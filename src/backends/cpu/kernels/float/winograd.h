// The transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3), with channels across the lanes. The interpolation points
// are 0, 1, -1 and infinity, and for F(4x4) also 2 and -2.
#pragma once

#include "backends/cpu/kernels/float/vector.h"

namespace hb::cpu::HEXBRIDGE_ISA {

HWY_INLINE void FilterLine(const Vector (&g)[3], Vector (&u)[4]) {
  u[0] = g[0];
  u[1] = (g[0] + g[2] + g[1]) * Splat(0.5f);
  u[2] = (g[0] + g[2] - g[1]) * Splat(0.5f);
  u[3] = g[2];
}

HWY_INLINE void InputLine(const Vector (&d)[4], Vector (&v)[4]) {
  v[0] = d[0] - d[2];
  v[1] = d[1] + d[2];
  v[2] = d[2] - d[1];
  v[3] = d[3] - d[1];
}

HWY_INLINE void OutputLine(const Vector (&m)[4], Vector (&y)[2]) {
  y[0] = m[0] + m[1] + m[2];
  y[1] = m[1] - m[2] + m[3];
}

HWY_INLINE void FilterLine(const Vector (&g)[3], Vector (&u)[6]) {
  const Vector even = hn::MulAdd(g[2], Splat(4), g[0]), odd = g[1] + g[1];
  u[0] = g[0] * Splat(0.25f);
  u[1] = (g[0] + g[2] + g[1]) * Splat(-1.f / 6);
  u[2] = (g[0] + g[2] - g[1]) * Splat(-1.f / 6);
  u[3] = (even + odd) * Splat(1.f / 24);
  u[4] = (even - odd) * Splat(1.f / 24);
  u[5] = g[2];
}

HWY_INLINE void InputLine(const Vector (&d)[6], Vector (&v)[6]) {
  const Vector two = Splat(2), four = Splat(4);
  const Vector even1 = hn::NegMulAdd(four, d[2], d[4]), odd1 = hn::NegMulAdd(four, d[1], d[3]);
  const Vector even2 = d[4] - d[2], odd2 = d[3] - d[1];
  v[0] = hn::MulAdd(four, d[0] - d[2], even2);
  v[1] = even1 + odd1;
  v[2] = even1 - odd1;
  v[3] = hn::MulAdd(two, odd2, even2);
  v[4] = hn::NegMulAdd(two, odd2, even2);
  v[5] = hn::NegMulAdd(four, odd2, d[5] - d[3]);
}

HWY_INLINE void OutputLine(const Vector (&m)[6], Vector (&y)[4]) {
  const Vector sum1 = m[1] + m[2], gap1 = m[1] - m[2], sum2 = m[3] + m[4], gap2 = m[3] - m[4];
  y[0] = m[0] + sum1 + sum2;
  y[1] = hn::MulAdd(Splat(2), gap2, gap1);
  y[2] = hn::MulAdd(Splat(4), sum2, sum1);
  y[3] = hn::MulAdd(Splat(8), gap2, gap1) + m[5];
}

// Applies a one-dimensional transform, `line`, first down the columns and then along the rows of a square. It gets its
// input from read(row, column), and hands the result to write(row, column, value).
template <int kFrom, int kTo>
HWY_INLINE void TransformSquare(auto read, auto line, auto write) {
  Vector half[kTo][kFrom], from[kFrom], to[kTo];
  HWY_UNROLL(6) for (int j = 0; j < kFrom; ++j) {
    HWY_UNROLL(6) for (int i = 0; i < kFrom; ++i) from[i] = read(i, j);
    line(from, to);
    HWY_UNROLL(6) for (int i = 0; i < kTo; ++i) half[i][j] = to[i];
  }
  HWY_UNROLL(6) for (int i = 0; i < kTo; ++i) {
    line(half[i], to);
    HWY_UNROLL(6) for (int j = 0; j < kTo; ++j) write(i, j, to[j]);
  }
}

template <int kSide>
HWY_FLATTEN void TransformFilter(const float* taps, int64_t tap_stride, float* points, int64_t stride, int64_t count) {
  ForEachVector(count, [&](int64_t c, auto lanes) {
    TransformSquare<3, kSide>([&](int i, int j) { return lanes.Load(taps + (i * 3 + j) * tap_stride + c); },
                              [](auto& from, auto& to) { FilterLine(from, to); },
                              [&](int i, int j, Vector v) { lanes.Store(v, points + (i * kSide + j) * stride + c); });
  });
}

template <int kSide>
HWY_FLATTEN void TransformInput(const WinogradInput& tile) {
  ForEachVector(tile.channels, [t = tile](int64_t c, auto lanes) {
    float* point = t.points + c;
    TransformSquare<kSide, kSide>([&](int i, int j) { return lanes.Load(t.pixels[i * kSide + j] + c); },
                                  [](auto& from, auto& to) { InputLine(from, to); },
                                  [&](int, int, Vector v) {
                                    lanes.Store(v, point);
                                    point += t.point_stride;
                                  });
  });
}

template <int kSide>
HWY_FLATTEN void TransformOutput(const WinogradOutput& tile) {
  ForEachVector(tile.channels, [t = tile, clamp = Clamp(tile.bounds)](int64_t c, auto lanes) {
    const Vector bias = t.bias ? lanes.Load(t.bias + c) : Splat(0);
    TransformSquare<kSide, kSide - 2>(
        [&](int i, int j) { return lanes.Load(t.points + (i * kSide + j) * t.point_stride + c); },
        [](auto& from, auto& to) { OutputLine(from, to); },
        [&](int i, int j, Vector v) {
          if (i >= t.height || j >= t.width) return;
          const int64_t pixel = i * t.image_width + j;
          // The next tile is usually the one to the right.
          Prefetch(reinterpret_cast<const char*>(t.output + (pixel + kSide - 2) * t.output_stride + c));
          if (t.addend) v += lanes.Load(t.addend + pixel * t.addend_stride + c);
          lanes.Store(clamp(v + bias), t.output + pixel * t.output_stride + c);
        });
  });
}

}  // namespace hb::cpu::HEXBRIDGE_ISA
