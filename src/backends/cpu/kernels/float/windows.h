// The kernels for depthwise convolution, pooling and resizing. Each call makes one output row.
#pragma once

#include "backends/cpu/kernels/float/vector.h"

namespace hb::cpu::HEXBRIDGE_ISA {

// The output columns whose windows lie wholly between the left and right edges.
struct Interior {
  int64_t begin, end;

  HWY_INLINE explicit Interior(const WindowRow& w) {
    const int64_t room = w.input_width + w.left - (w.width - 1) * w.dilation;
    begin = Lesser((w.left + w.stride - 1) / w.stride, w.output_width);
    end = Greater(begin, Lesser((room + w.stride - 1) / w.stride, w.output_width));
  }
};

// Computes kCount neighboring outputs from column `x` on, for one vector of channels. `Rule` is Weighted, Largest or
// Averaged. Only the version with kCount == 1 checks for the edges of the image.
template <int kCount, class Rule>
HWY_INLINE void Slide(const WindowRow& w, int64_t x, int64_t channel, auto lanes, const Rule& rule) {
  Vector totals[kCount];
  HWY_UNROLL(8) for (int i = 0; i < kCount; ++i) totals[i] = rule.start;
  const int64_t step = w.stride * w.input_stride;
  int64_t taps = 0;
  for (int64_t ky = 0; ky < w.height; ++ky) {
    if (!w.rows[ky]) continue;
    for (int64_t kx = 0, column = x * w.stride - w.left; kx < w.width; ++kx, column += w.dilation) {
      if (kCount == 1 && (column < 0 || column >= w.input_width)) continue;
      const float* in = w.rows[ky] + column * w.input_stride + channel;
      const Vector weight = rule.Weight(w, ky * w.width + kx, channel, lanes);
      HWY_UNROLL(8) for (int i = 0; i < kCount; ++i) totals[i] = rule.Add(totals[i], lanes.Load(in + i * step), weight);
      ++taps;
    }
  }
  HWY_UNROLL(8) for (int i = 0; i < kCount; ++i) {
    lanes.Store(rule.Finish(w, totals[i], taps), w.output + (x + i) * w.output_stride + channel);
  }
}

template <class Rule>
HWY_FLATTEN void SlideRow(const WindowRow& w) {
  constexpr int kCount = 6;
  const Interior interior(w);
  // A pooling treats all channels alike. With few of them, the interior is taken as one pixel with many.
  const bool joins_pixels = !w.filter && w.channels < kLanes && w.stride == 1 && w.input_stride == w.channels &&
                            w.output_stride == w.channels && interior.begin < interior.end;
  for (int64_t x = 0; x < w.output_width;) {
    if (joins_pixels && x == interior.begin) {
      ForEachVector((interior.end - x) * w.channels,
                    [&](int64_t offset, auto lanes) { Slide<1>(w, x, offset, lanes, Rule(w, offset, lanes)); });
      x = interior.end;
      continue;
    }
    const bool many = x >= interior.begin && x < interior.end && interior.end - interior.begin >= kCount;
    if (many) x = Lesser(x, interior.end - kCount);
    ForEachVector(w.channels, [&](int64_t channel, auto lanes) {
      const Rule rule(w, channel, lanes);
      if (many) {
        Slide<kCount>(w, x, channel, lanes, rule);
      } else {
        Slide<1>(w, x, channel, lanes, rule);
      }
    });
    x += many ? kCount : 1;
  }
}

struct Weighted {
  Vector start;
  Clamp clamp;

  Weighted(const WindowRow& w, int64_t channel, auto lanes)
      : start(w.bias ? lanes.Load(w.bias + channel) : Splat(0)), clamp(w.bounds) {}
  Vector Weight(const WindowRow& w, int64_t tap, int64_t channel, auto lanes) const {
    return lanes.Load(w.filter + tap * w.channels + channel);
  }
  Vector Add(Vector total, Vector x, Vector weight) const { return hn::MulAdd(x, weight, total); }
  Vector Finish(const WindowRow&, Vector total, int64_t) const { return clamp(total); }
};

struct Largest {
  Vector start = Splat(-kInfinity);

  Largest(const WindowRow&, int64_t, auto) {}
  Vector Weight(const WindowRow&, int64_t, int64_t, auto) const { return start; }
  Vector Add(Vector total, Vector x, Vector) const { return AtLeast(total, x); }
  Vector Finish(const WindowRow&, Vector total, int64_t) const { return total; }
};

struct Averaged {
  Vector start = Splat(0);

  Averaged(const WindowRow&, int64_t, auto) {}
  Vector Weight(const WindowRow&, int64_t, int64_t, auto) const { return start; }
  Vector Add(Vector total, Vector x, Vector) const { return total + x; }
  Vector Finish(const WindowRow& w, Vector total, int64_t taps) const {
    return total * Splat(1.f / (w.counts_padding ? w.height * w.width : Greater(taps, 1)));
  }
};

// The common case of a depthwise convolution. The nine weights stay in registers, and each input column is read once.
template <int kStride>
HWY_FLATTEN void Depthwise3x3(const WindowRow& w) {
  const Clamp clamp(w.bounds);
  const int64_t out_stride = w.output_stride, in_width = w.input_width;
  static constexpr float kZeros[kLanes] = {};
  ForEachVector(w.channels, [&](int64_t channel, auto lanes) {
    Vector weights[3][3];
    const float* rows[3];
    int64_t strides[3];
    HWY_UNROLL(3) for (int ky = 0; ky < 3; ++ky) {
      rows[ky] = w.rows[ky] ? w.rows[ky] + channel : kZeros;
      strides[ky] = w.rows[ky] ? w.input_stride : 0;
      HWY_UNROLL(3) for (int kx = 0; kx < 3; ++kx) {
        weights[ky][kx] = lanes.Load(w.filter + (ky * 3 + kx) * w.channels + channel);
      }
    }
    const Vector bias = w.bias ? lanes.Load(w.bias + channel) : Splat(0);
    struct Column {
      Vector v[3];
    };
    const auto read = [&](int64_t x) {
      if (HWY_UNLIKELY(static_cast<uint64_t>(x) >= in_width)) return Column{Splat(0), Splat(0), Splat(0)};
      Column column;
      HWY_UNROLL(3) for (int ky = 0; ky < 3; rows[ky] += strides[ky], ++ky) column.v[ky] = lanes.Load(rows[ky]);
      return column;
    };
    const auto add = [&](Vector sum, const Column& column, int kx) {
      HWY_UNROLL(3) for (int ky = 0; ky < 3; ++ky) sum = hn::MulAdd(column.v[ky], weights[ky][kx], sum);
      return sum;
    };
    int64_t x = -w.left;
    Vector current = add(bias, read(x++), 0), next = bias;
    if constexpr (kStride == 1) {
      const Column column = read(x++);
      current = add(current, column, 1);
      next = add(bias, column, 0);
    }
    float* out = w.output + channel;
    for (int64_t left = w.output_width; left > 0; --left, out += out_stride) {
      if constexpr (kStride == 2) current = add(current, read(x++), 1);
      const Column column = read(x++);
      lanes.Store(clamp(add(current, column, 2)), out);
      current = kStride == 1 ? add(next, column, 1) : add(bias, column, 0);
      next = add(bias, column, 0);
    }
  });
}

// The widths of most feature maps are multiples of this.
inline constexpr int kWidePixels = 7;

// Computes up to kWidePixels outputs from column `x` on. One row of the filter is in registers at a time, and each
// input under it is read once for all the outputs. Without kAtEdge, all outputs and inputs must exist.
template <int kWidth, int kStride, bool kAtEdge>
HWY_INLINE void SlideWide(const WindowRow& w, int64_t x) {
  const int64_t first = x * kStride - w.left;
  ForEachVector(w.channels, [&](int64_t channel, auto lanes) {
    const Weighted rule(w, channel, lanes);
    Vector totals[kWidePixels], weights[kWidth];
    HWY_UNROLL(8) for (Vector& total : totals) total = rule.start;
    for (int64_t ky = 0; ky < w.height; ++ky) {
      if (!w.rows[ky]) continue;
      HWY_UNROLL(8) for (int kx = 0; kx < kWidth; ++kx) weights[kx] = rule.Weight(w, ky * kWidth + kx, channel, lanes);
      int64_t offset = first * w.input_stride + channel;
      const float* row = w.rows[ky];
      HWY_UNROLL(32) for (int j = 0; j < (kWidePixels - 1) * kStride + kWidth; ++j, offset += w.input_stride) {
        if (kAtEdge && static_cast<uint64_t>(first + j) >= w.input_width) continue;
        const Vector input = lanes.Load(row + offset);
        HWY_UNROLL(8) for (int i = 0; i < kWidePixels; ++i) {
          const int kx = j - i * kStride;
          if (kx >= 0 && kx < kWidth) totals[i] = hn::MulAdd(input, weights[kx], totals[i]);
        }
      }
    }
    HWY_UNROLL(8) for (int i = 0; i < kWidePixels; ++i) {
      if (kAtEdge && x + i >= w.output_width) break;
      lanes.Store(rule.clamp(totals[i]), w.output + (x + i) * w.output_stride + channel);
    }
  });
}

template <int kWidth, int kStride>
HWY_FLATTEN void DepthwiseWide(const WindowRow& row) {
  const WindowRow w = row;
  const Interior interior(w);
  for (int64_t x = 0; x < w.output_width; x += kWidePixels) {
    if (x >= interior.begin && x + kWidePixels <= interior.end) {
      SlideWide<kWidth, kStride, false>(w, x);
    } else {
      SlideWide<kWidth, kStride, true>(w, x);
    }
  }
}

inline void Depthwise(const WindowRow& w) {
  const auto is = [&](int64_t width, int64_t stride) { return w.width == width && w.stride == stride; };
  if (w.dilation != 1) return SlideRow<Weighted>(w);
  if (is(3, 1) && w.height == 3) return Depthwise3x3<1>(w);
  if (is(3, 2) && w.height == 3) return Depthwise3x3<2>(w);
  if (is(5, 1)) return DepthwiseWide<5, 1>(w);
  if (is(5, 2)) return DepthwiseWide<5, 2>(w);
  if (is(7, 1)) return DepthwiseWide<7, 1>(w);
  SlideRow<Weighted>(w);
}

// The common case of max pooling, which finds each input column's maximum only once. A row outside the image is
// replaced by the middle row, which cannot change the maximum.
template <int kStride>
HWY_FLATTEN void MaxPool3x3(const WindowRow& row) {
  const WindowRow w = row;
  const float *middle = w.rows[1], *top = w.rows[0] ? w.rows[0] : middle, *bottom = w.rows[2] ? w.rows[2] : middle;
  ForEachVector(w.channels, [&](int64_t channel, auto lanes) {
    const auto column = [&](int64_t x) {
      Vector largest = Splat(-kInfinity);
      if (HWY_UNLIKELY(static_cast<uint64_t>(x) >= w.input_width)) return largest;
      const int64_t at = x * w.input_stride + channel;
      return AtLeast(AtLeast(AtLeast(largest, lanes.Load(top + at)), lanes.Load(middle + at)), lanes.Load(bottom + at));
    };
    int64_t x = -w.left;
    Vector first = column(x++), second = kStride == 1 ? column(x++) : first;
    for (int64_t i = 0; i < w.output_width; ++i) {
      if constexpr (kStride == 2) second = column(x++);
      const Vector third = column(x++);
      lanes.Store(AtLeast(AtLeast(first, second), third), w.output + i * w.output_stride + channel);
      first = kStride == 1 ? second : third;
      second = third;
    }
  });
}

inline void MaxPool(const WindowRow& w) {
  if (w.height != 3 || w.width != 3 || w.stride > 2 || !w.rows[1] || (w.stride == 1 && 4 * w.channels <= kLanes))
    return SlideRow<Largest>(w);
  if (w.stride == 1) {
    MaxPool3x3<1>(w);
  } else {
    MaxPool3x3<2>(w);
  }
}

HWY_FLATTEN inline void Resize(const ResizeRow& row) {
  const ResizeRow r = row;
  const auto mix = [](Vector a, Vector b, float weight) { return hn::MulAdd(b, Splat(weight), a * Splat(1 - weight)); };
  for (int64_t x = 0; x < r.output_width; ++x) {
    const int64_t left = r.columns[x].below * r.input_stride, right = r.columns[x].above * r.input_stride;
    ForEachVector(r.channels, [&, weight = r.columns[x].weight](int64_t c, auto lanes) {
      const auto across = [&](const float* line) {
        return mix(lanes.Load(line + left + c), lanes.Load(line + right + c), weight);
      };
      lanes.Store(mix(across(r.below), across(r.above), r.weight), r.output + x * r.output_stride + c);
    });
  }
}

}  // namespace hb::cpu::HEXBRIDGE_ISA
