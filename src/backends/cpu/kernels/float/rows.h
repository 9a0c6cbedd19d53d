// The kernels for softmax, norms and reductions.
#pragma once

#include "backends/cpu/kernels/float/math.h"

namespace hb::cpu::HEXBRIDGE_ISA {

// Combines term(index, lanes) over a row, and leaves one partial result in each lane. A single accumulator would wait
// for its own latency, so there are four.
HWY_INLINE Vector FoldRow(int64_t count, Vector identity, auto term, auto combine) {
  Vector chains[4] = {identity, identity, identity, identity};
  int64_t first = 0;
  for (; first + 4 * kLanes <= count; first += 4 * kLanes) {
    HWY_UNROLL(4) for (int j = 0; j < 4; ++j) chains[j] = combine(chains[j], term(first + j * kLanes, Whole()));
  }
  Vector total = combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
  ForEachVector(count - first,
                [&](int64_t i, auto lanes) { total = combine(total, lanes.Else(term(first + i, lanes), identity)); });
  return total;
}

HWY_INLINE float SumRow(int64_t count, auto term) {
  return hn::ReduceSum(kFloats, FoldRow(count, Splat(0), term, [](Vector a, Vector b) { return a + b; }));
}

HWY_FLATTEN inline void Norm(const NormRows& n) {
  const float share = 1.f / n.width;
  const float *gamma = n.gamma, *beta = n.beta;
  for (int64_t row = 0; row < n.rows; ++row) {
    const float* in = n.input + row * n.input_stride;
    float* out = n.output + row * n.output_stride;
    const auto value = [&](int64_t i, auto lanes) { return lanes.Load(in + i); };
    const Vector mean = Splat(n.centers ? SumRow(n.width, value) / n.width : 0);
    const float squares = SumRow(n.width, [&](int64_t i, auto lanes) {
      const Vector centered = value(i, lanes) - mean;
      return centered * centered;
    });
    const Vector factor = Splat(1) / hn::Sqrt(Splat(squares * share + n.epsilon));
    ForEachVector(n.width, [&](int64_t i, auto lanes) {
      const Vector shift = beta ? lanes.Load(beta + i) : Splat(0);
      lanes.Store(hn::MulAdd((value(i, lanes) - mean) * factor, lanes.Load(gamma + i), shift), out + i);
    });
  }
}

// A softmax's peak is never below this. If it could be minus infinity, a block whose keys are all masked would give
// NaN.
inline constexpr float kLowestPeak = -0x1.fffffep127f;

// Reducing across lanes has a long latency. So each pass runs over a group of rows, and one row's reduction overlaps
// the next row's work.
HWY_FLATTEN inline void Softmax(const SoftmaxRows& s) {
  constexpr int64_t kGroup = 8;
  const auto decay = [](Vector x, Vector peak) { return ExpOrZero(x - peak); };
  for (int64_t first = 0; first < s.rows; first += kGroup) {
    const int64_t rows = Lesser(kGroup, s.rows - first);
    float peaks[kGroup], totals[kGroup];
    for (int64_t r = 0; r < rows; ++r) {
      const float* in = s.input + (first + r) * s.input_stride;
      const Vector start = AtLeast(Splat(s.peaks ? s.peaks[first + r] : kLowestPeak), Splat(kLowestPeak));
      const auto value = [&](int64_t i, auto lanes) { return lanes.Load(in + i); };
      peaks[r] =
          hn::ReduceMax(kFloats, FoldRow(s.width, start, value, [](Vector a, Vector b) { return AtLeast(a, b); }));
    }
    for (int64_t r = 0; r < rows; ++r) {
      const float* in = s.input + (first + r) * s.input_stride;
      float* out = s.output + (first + r) * s.output_stride;
      const Vector peak = Splat(peaks[r]);
      totals[r] = SumRow(s.width, [&](int64_t i, auto lanes) {
        const Vector weight = decay(lanes.Load(in + i), peak);
        lanes.Store(weight, out + i);
        return weight;
      });
    }
    for (int64_t r = 0, row = first; r < rows; ++r, ++row) {
      if (s.peaks) {
        s.shrink[row] = hn::GetLane(decay(Splat(s.peaks[row]), Splat(peaks[r])));
        s.totals[row] = s.totals[row] * s.shrink[row] + totals[r];
        s.peaks[row] = peaks[r];
        continue;
      }
      float* out = s.output + row * s.output_stride;
      const Vector factor = Splat(1 / totals[r]);
      ForEachVector(s.width, [&](int64_t i, auto lanes) { lanes.Store(lanes.Load(out + i) * factor, out + i); });
    }
  }
}

// The rounding error of a running sum grows with its length. This splits a long run in halves, recursively, so that the
// error grows only with the logarithm.
template <class Combine, class Run>
auto FoldByHalves(int64_t first, int64_t count, int64_t longest, Combine combine, const Run& run) {
  if (count <= longest) return run(first, count);
  const int64_t half = count / 2 / kLanes * kLanes;
  return combine(FoldByHalves(first, half, longest, combine, run),
                 FoldByHalves(first + half, count - half, longest, combine, run));
}

template <class Combine>
void ReduceBy(Combine combine, float start, const Block& input, int64_t rows, int64_t columns, float factor,
              float* out) {
  const auto* data = static_cast<const float*>(input.data);
  const Vector identity = Splat(start);
  if (input.row_stride != 1) {
    // Four vectors at a time hide each other's latency, and read the rows in fewer passes.
    struct Four {
      Vector v[4];
    };
    const auto combine_four = [=](Four a, const Four& b) {
      HWY_UNROLL(4) for (int i = 0; i < 4; ++i) a.v[i] = combine(a.v[i], b.v[i]);
      return a;
    };
    for (int64_t j = 0; j < columns; j += 4 * kLanes) {
      const auto fold = [&](auto load) {
        return FoldByHalves(0, rows, 128, combine_four, [&](int64_t first, int64_t count) {
          Four part{identity, identity, identity, identity}, next;
          for (const float* row = data + first * input.row_stride + j; count > 0; --count, row += input.row_stride) {
            HWY_UNROLL(4) for (int i = 0; i < 4; ++i) next.v[i] = load(row, i * kLanes);
            part = combine_four(part, next);
          }
          return part;
        });
      };
      const int64_t width = Lesser(columns - j, 4 * kLanes);
      const Four total = width == 4 * kLanes
                             ? fold([](const float* row, int64_t at) { return Whole().Load(row + at); })
                             : fold([=](const float* row, int64_t at) {
                                 return at < width
                                            ? Partial{static_cast<size_t>(Lesser(width - at, kLanes))}.Load(row + at)
                                            : identity;
                               });
      ForEachVector(width,
                    [&](int64_t at, auto lanes) { lanes.Store(total.v[at / kLanes] * Splat(factor), out + j + at); });
    }
    return;
  }
  for (int64_t j = 0; j < columns; ++j, data += input.column_stride) {
    Vector total = FoldByHalves(0, rows, 256 * kLanes, combine, [&](int64_t first, int64_t count) {
      return FoldRow(
          count, identity, [&](int64_t i, auto lanes) { return lanes.Load(data + first + i); }, combine);
    });
    for (size_t half = kLanes / 2; half > 0; half /= 2)
      total = combine(total, hn::SlideDownLanes(kFloats, total, half));
    out[j] = hn::GetLane(total) * factor;
  }
}

inline void Reduce(Op op, const Block& input, int64_t rows, int64_t columns, float factor, float* output) {
  if (op == Op::kReduceMax) {
    ReduceBy([](Vector a, Vector b) { return Maximum(a, b); }, -kInfinity, input, rows, columns, factor, output);
  } else if (op == Op::kReduceMin) {
    ReduceBy([](Vector a, Vector b) { return Minimum(a, b); }, kInfinity, input, rows, columns, factor, output);
  } else {
    ReduceBy([](Vector a, Vector b) { return a + b; }, 0, input, rows, columns, factor, output);
  }
}

}  // namespace hb::cpu::HEXBRIDGE_ISA
