// The GEMM kernel for a result of very few columns, such as the last layer of a network that makes a picture or a
// sound. Lanes that held columns would be mostly idle, so here they hold the depth, and are added up at the end.
#pragma once

#include "backends/cpu/kernels/float/gemm.h"

namespace hb::cpu::HEXBRIDGE_ISA {

template <int kColumns>
HWY_FLATTEN void MultiplyColumns(const Gemm& gemm) {
  constexpr int kRows = HWY_REGISTERS >= 32 || kColumns < 3 ? 4 : 2;
  const Gemm p = gemm;
  const int64_t b_stride = p.depth * p.segments;
  for (int64_t first = 0; first < p.rows; first += kRows) {
    Sums<kRows, kColumns> sums;
    sums.ForEach([&](int i, int j) { sums.v[i][j] = Splat(0); });
    const auto* b = static_cast<const float*>(p.b);
    for (int64_t segment = 0; segment < p.segments; ++segment, b += p.depth) {
      const float* a[kRows];
      HWY_UNROLL(4) for (int i = 0; i < kRows; ++i) {
        const int64_t row = Lesser(first + i, p.rows - 1);
        a[i] = p.taps ? p.taps[segment * p.a_stride + row] : p.a + row * p.a_stride;
      }
      ForEachVector(p.depth, [&](int64_t k, auto lanes) {
        Vector right[kColumns];
        HWY_UNROLL(4) for (int j = 0; j < kColumns; ++j) right[j] = lanes.Load(b + j * b_stride + k);
        HWY_UNROLL(4) for (int i = 0; i < kRows; ++i) {
          const Vector left = lanes.Load(a[i] + k);
          HWY_UNROLL(4) for (int j = 0; j < kColumns; ++j) Accumulate(sums.v[i][j], left, right[j]);
        }
      });
    }
    sums.ForEach([&](int i, int j) {
      const int64_t row = first + i;
      if (row >= p.rows) return;
      float sum = hn::ReduceSum(kFloats, sums.v[i][j]);
      if (p.bias) sum += p.bias[j];
      if (p.addend) sum += p.addend[row * p.addend_stride + j];
      sum = sum < p.bounds.low ? p.bounds.low : sum;
      p.c[row * p.c_stride + j] = sum > p.bounds.high ? p.bounds.high : sum;
    });
  }
}

inline void MultiplyFew(const Gemm& p) {
  static constexpr void (*kKernels[kFewColumns])(const Gemm&) = {MultiplyColumns<1>, MultiplyColumns<2>,
                                                                 MultiplyColumns<3>, MultiplyColumns<4>};
  kKernels[p.columns - 1](p);
}

}  // namespace hb::cpu::HEXBRIDGE_ISA
