// The integer vector types that every quantized kernel starts from. The rules in kernels/float/vector.h hold here too.
#pragma once

#include "backends/cpu/kernels/float/vector.h"
#include "backends/cpu/kernels/quantized/kernels.h"

namespace hb::cpu::quantized::HEXBRIDGE_ISA {

using namespace cpu::HEXBRIDGE_ISA;

inline constexpr hn::ScalableTag<int32_t> kInts;
inline constexpr hn::ScalableTag<int16_t> kWords;
inline constexpr hn::ScalableTag<uint8_t> kBytes;
using IntVector = hn::Vec<decltype(kInts)>;
using WordVector = hn::Vec<decltype(kWords)>;
using ByteVector = hn::Vec<decltype(kBytes)>;

// The columns in a strip of an integer GEMM: as many as there are bytes in a vector.
inline constexpr int64_t kStripColumns = 4 * kLanes;

HWY_INLINE bool IsByte(DType dtype) { return dtype == DType::kUInt8 || dtype == DType::kInt8; }
// The bit to flip to make a value of `dtype` unsigned, or 0 if it is unsigned already.
HWY_INLINE int SignBit(DType dtype) { return dtype == DType::kInt8 ? 0x80 : dtype == DType::kInt16 ? 0x8000 : 0; }

HWY_INLINE IntVector SplatInt(int32_t value) { return hn::Set(kInts, value); }
HWY_INLINE Vector ToFloats(IntVector v) { return hn::ConvertTo(kFloats, v); }

// LoadUpTo and StoreUpTo touch `count` elements, or a whole vector if that is less.
template <class D>
HWY_INLINE hn::Vec<D> LoadUpTo(D d, const hn::TFromD<D>* from, int64_t count) {
  return HWY_LIKELY(count >= hn::MaxLanes(d)) ? hn::LoadU(d, from) : hn::LoadN(d, from, count);
}

template <class D>
HWY_INLINE void StoreUpTo(hn::Vec<D> v, D d, hn::TFromD<D>* to, int64_t count) {
  if (HWY_LIKELY(count >= hn::MaxLanes(d))) {
    hn::StoreU(v, d, to);
  } else {
    hn::StoreN(v, d, to, count);
  }
}

// Clang flattens only the calls that a function makes itself, so the caller's HWY_FLATTEN would not inline `visit`.
template <int kCount>
HWY_INLINE HWY_FLATTEN void Unrolled(auto visit) {
  HWY_UNROLL(8) for (int i = 0; i < kCount; ++i) visit(i);
}

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
