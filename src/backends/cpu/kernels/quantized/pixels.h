// The kernels for quantized pooling, and for interleaving the three planes of an image.
#pragma once

#include "backends/cpu/kernels/quantized/vector.h"

namespace hb::cpu::quantized::HEXBRIDGE_ISA {

template <class T>
HWY_INLINE void InterleavePlanesAs(const T* planes, int64_t stride, T* pixels, int64_t count) {
  const hn::ScalableTag<T> d;
  int64_t i = 0;
  for (; i + hn::MaxLanes(d) <= count; i += hn::MaxLanes(d)) {
    const auto plane = [&](int c) { return hn::LoadU(d, planes + c * stride + i); };
    hn::StoreInterleaved3(plane(0), plane(1), plane(2), d, pixels + 3 * i);
  }
  for (; i < count; ++i) Unrolled<3>([&](int c) { pixels[3 * i + c] = planes[c * stride + i]; });
}

HWY_FLATTEN inline void InterleavePlanes(int64_t element_size, const void* planes, int64_t stride, void* pixels,
                                         int64_t count) {
  if (element_size == 1) {
    return InterleavePlanesAs(static_cast<const uint8_t*>(planes), stride, static_cast<uint8_t*>(pixels), count);
  }
  InterleavePlanesAs(static_cast<const uint16_t*>(planes), stride, static_cast<uint16_t*>(pixels), count);
}

// Calls `function` with a zero of the C++ type of `dtype`, which is an integer of 8 or 16 bits.
HWY_INLINE void WithQuantizedType(DType dtype, auto function) {
  if (dtype == DType::kUInt8) return function(uint8_t{});
  if (dtype == DType::kInt8) return function(int8_t{});
  if (dtype == DType::kUInt16) {
    function(uint16_t{});
  } else {
    function(int16_t{});
  }
}

// Reduces each window with `combine`, one vector of channels at a time, and calls store(result, offset in the output,
// channels left).
template <class D>
HWY_INLINE HWY_FLATTEN void FoldWindows(const PoolWindows windows, D d, auto start, auto combine, auto store) {
  const auto fold = [&](int64_t height, int64_t width) {
    for (int64_t i = 0; i < windows.count; ++i) {
      for (int64_t c = 0; c < windows.channels; c += hn::MaxLanes(d)) {
        const auto* line = static_cast<const hn::TFromD<D>*>(windows.data) + i * windows.step + c;
        auto result = start;
        HWY_UNROLL(3) for (int64_t y = 0; y < height; ++y) {
          HWY_UNROLL(3) for (int64_t x = 0; x < width; ++x) {
            const int64_t offset = y * windows.line_stride + x * windows.pixel_stride;
            result = combine(result, LoadUpTo(d, line + offset, windows.channels - c));
          }
        }
        store(result, i * windows.output_stride + c, windows.channels - c);
      }
    }
  };
  if (windows.height == 3 && windows.width == 3) {
    fold(3, 3);
  } else {
    fold(windows.height, windows.width);
  }
}

HWY_FLATTEN inline void MaxPool(const PoolWindows& windows) {
  WithQuantizedType(windows.quant_type.dtype, [&]<class T>(T) {
    const hn::ScalableTag<T> d;
    T* out = static_cast<T*>(windows.output);
    FoldWindows(
        windows, d, hn::Set(d, hwy::LowestValue<T>()), [](auto a, auto b) { return hn::Max(a, b); },
        [&](auto largest, int64_t offset, int64_t count) { StoreUpTo(largest, d, out + offset, count); });
  });
}

HWY_FLATTEN inline void SumPool(const PoolWindows& windows, float factor) {
  const IntVector start =
      SplatInt(static_cast<int32_t>(-windows.height * windows.width * windows.quant_type.zero_point));
  auto* out = static_cast<float*>(windows.output);
  WithQuantizedType(windows.quant_type.dtype, [&]<class T>(T) {
    FoldWindows(
        windows, hn::Rebind<T, Floats>(), start, [](IntVector sum, auto v) { return sum + hn::PromoteTo(kInts, v); },
        [&](IntVector sum, int64_t offset, int64_t count) {
          StoreUpTo(ToFloats(sum) * Splat(factor), kFloats, out + offset, count);
        });
  });
}

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
