// Reads block-quantized weights, which are laid out as BlockPanel in kernels.h describes.
#pragma once

#include "backends/cpu/kernels/float/storage.h"
#include "backends/cpu/kernels/quantized/vector.h"

namespace hb::cpu::quantized::HEXBRIDGE_ISA {

inline constexpr int kBlockVectors = 2;
inline constexpr int64_t kBlockColumns = kBlockVectors * kLanes, kWordRowBytes = kBlockColumns * 4;

// The scales, the zero points and the weights of one block. `j` counts vectors of columns.
struct BlockReader {
  const std::byte* data;
  Storage scales;
  BlockZeros zeros;
  int64_t zeros_offset, header_bytes;
  float middle;

  HWY_INLINE explicit BlockReader(const BlockPanel& panel)
      : data(panel.data),
        scales(panel.scales),
        zeros(panel.zeros),
        zeros_offset(kBlockColumns * (scales == Storage::kFloat ? 4 : 2)),
        header_bytes(panel.header_bytes),
        middle(panel.bits == 4 ? 8 : 128) {}

  HWY_INLINE Vector Scales(int j) const {
    if (scales == Storage::kBFloat16) return Widen(reinterpret_cast<const hwy::bfloat16_t*>(data) + j * kLanes);
    if (scales == Storage::kFloat16) return Widen(reinterpret_cast<const hwy::float16_t*>(data) + j * kLanes);
    return Widen(reinterpret_cast<const float*>(data) + j * kLanes);
  }
  HWY_INLINE Vector Zeros(int j) const {
    if (zeros == BlockZeros::kMiddle) return Splat(middle);
    if (zeros == BlockZeros::kFloats) return Widen(reinterpret_cast<const float*>(data + zeros_offset) + j * kLanes);
    const auto* bytes = reinterpret_cast<const uint8_t*>(data + zeros_offset) + j * kLanes;
    return ToFloats(hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<uint8_t, Floats>(), bytes)));
  }
  HWY_INLINE IntVector Words(int64_t row, int j) const {
    return hn::LoadU(kInts, reinterpret_cast<const int32_t*>(data + header_bytes + row * kWordRowBytes) + j * kLanes);
  }
};

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
