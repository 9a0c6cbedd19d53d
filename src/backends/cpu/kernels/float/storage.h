// How fp32 weights are held: without subnormal numbers, and as bfloat16 or fp16 where that loses nothing. Those are
// widened again in registers.
#pragma once

#include "backends/cpu/kernels/float/vector.h"

namespace hb::cpu::HEXBRIDGE_ISA {

HWY_INLINE Vector Widen(const float* stored) { return Whole().Load(stored); }

template <class Narrow>
HWY_INLINE Vector Widen(const Narrow* stored) {
  return hn::PromoteTo(kFloats, hn::LoadU(hn::Rebind<Narrow, Floats>(), stored));
}

template <class Narrow>
HWY_INLINE bool SurvivesAs(const float* values, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector x = Whole().Load(values + i);
    const Vector back = hn::PromoteTo(kFloats, hn::DemoteTo(hn::Rebind<Narrow, Floats>(), x));
    if (!hn::AllTrue(kFloats, hn::Eq(x, back))) return false;
  }
  return true;
}

inline Storage NarrowestStorage(const float* values, int64_t count) {
  constexpr bool kWidensFp16 = kLanes >= 8 || HWY_TARGET_IS_NEON;
  if (SurvivesAs<hwy::bfloat16_t>(values, count)) return Storage::kBFloat16;
  return kWidensFp16 && SurvivesAs<hwy::float16_t>(values, count) ? Storage::kFloat16 : Storage::kFloat;
}

template <class Narrow>
HWY_INLINE void NarrowAs(const float* values, int64_t count, void* stored) {
  const hn::Rebind<Narrow, Floats> d;
  for (int64_t i = 0; i < count; i += kLanes) {
    hn::StoreU(hn::DemoteTo(d, Whole().Load(values + i)), d, static_cast<Narrow*>(stored) + i);
  }
}

inline void Narrow(Storage storage, const float* values, int64_t count, void* stored) {
  if (storage == Storage::kFloat16) return NarrowAs<hwy::float16_t>(values, count, stored);
  NarrowAs<hwy::bfloat16_t>(values, count, stored);
}

// x86 processors take over a hundred cycles to multiply by a subnormal number, and weight decay leaves many of them in
// the dead channels of some trained models.
inline void Flush(float* values, int64_t count) {
  ForEachVector(count, [=](int64_t i, auto lanes) {
    const Vector x = lanes.Load(values + i);
    lanes.Store(hn::IfThenZeroElse(hn::Lt(hn::Abs(x), Splat(0x1p-126f)), x), values + i);
  });
}

}  // namespace hb::cpu::HEXBRIDGE_ISA
