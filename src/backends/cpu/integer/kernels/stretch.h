// Up to a strip of one row, held in registers as floats that count steps.
#pragma once

#include "backends/cpu/integer/kernels/lanes.h"

namespace hb::cpu::integer::HEXBRIDGE_ISA {

// Ties go to even. What is too low for 32 bits gives the lowest number; what is too high must not come.
HWY_INLINE IntVector Nearest(Vector x) {
#if HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86
  return IntVector{_mm512_maskz_cvtps_epi32(0xFFFF, x.raw)};
#elif HWY_TARGET == HWY_AVX2
  return IntVector{_mm256_cvtps_epi32(x.raw)};
#else
  return hn::NearestInt(x);
#endif
}

// The unsigned bytes that four vectors of steps and a zero point make, with saturation.
HWY_INLINE ByteVector PackBytes(const IntVector (&v)[4], WordVector zero_point) {
  const auto pair = [&](int i) { return hn::SaturatedAdd(hn::ReorderDemote2To(kWords, v[i], v[i + 1]), zero_point); };
  const ByteVector bytes = hn::ReorderDemote2To(kBytes, pair(0), pair(2));
  if constexpr (kLanes == 4) return bytes;
  // x86 packs within each 16 bytes.
  constexpr int kBlocks = kLanes / 4;
  const IntVector place = hn::Iota(kInts, 0);
  const IntVector order = hn::ShiftLeft<2>(place & SplatInt(kBlocks - 1)) + hn::ShiftRight<kBlocks / 2>(place);
  return hn::BitCast(kBytes, hn::TableLookupLanes(hn::BitCast(kInts, bytes), hn::IndicesFromVec(kInts, order)));
}

// Only the last vector can be partly outside the row.
template <int kVectors>
struct Stretch {
  int64_t columns;
  Vector v[kVectors];

  HWY_INLINE void Each(auto function) {
    Unrolled<kVectors>([&](int j) { v[j] = function(v[j], j); });
  }

  template <class D>
  HWY_INLINE hn::Vec<D> LoadVector(D d, const hn::TFromD<D>* row, int j) const {
    return j + 1 < kVectors ? hn::LoadU(d, row + j * kLanes) : LoadUpTo(d, row + j * kLanes, columns - j * kLanes);
  }

  template <class T>
  HWY_INLINE void LoadAs(const Block& block, int64_t offset, int32_t zero_point) {
    const T* row = static_cast<const T*>(block.data) + offset;
    const hn::Rebind<T, Floats> d;
    const auto steps = [&](hn::Vec<decltype(d)> stored) {
      if constexpr (hwy::IsFloat<T>()) {
        return stored;
      } else {
        return ToFloats(hn::PromoteTo(kInts, stored) - SplatInt(zero_point));
      }
    };
    if (block.column_stride != 0) return Each([&](Vector, int j) { return steps(LoadVector(d, row, j)); });
    const Vector all = steps(hn::Set(d, *row));
    Each([&](Vector, int) { return all; });
  }

  HWY_INLINE void Load(const Block& block, const Coding& coding, int64_t row, int64_t column) {
    const int64_t offset = row * block.row_stride + column * block.column_stride;
    switch (coding.dtype) {
      // clang-format off
      case DType::kUInt8: return LoadAs<uint8_t>(block, offset, coding.zero_point);
      case DType::kInt8: return LoadAs<int8_t>(block, offset, coding.zero_point);
      case DType::kUInt16: return LoadAs<uint16_t>(block, offset, coding.zero_point);
      case DType::kInt16: return LoadAs<int16_t>(block, offset, coding.zero_point);
      default: return LoadAs<float>(block, offset, 0);
        // clang-format on
    }
  }

  HWY_INLINE void Bound(const Bounds& bounds) {
    const Clamp clamp(bounds);
    Each([&](Vector x, int) { return clamp(x); });
  }

  HWY_INLINE void Round() {
    Each([](Vector x, int) { return hn::Round(x); });
  }

  // `zero_point` is that of unsigned bytes.
  HWY_INLINE ByteVector ToBytes(WordVector zero_point) const {
    IntVector steps[4];
    Unrolled<4>([&](int j) { steps[j] = Nearest(v[j < kVectors ? j : 0]); });
    return PackBytes(steps, zero_point);
  }

  // Calls make(vector) for each.
  template <class D>
  HWY_INLINE void StoreVectors(D d, hn::TFromD<D>* row, auto make) const {
    Unrolled<kVectors - 1>([&](int j) { hn::StoreU(make(j), d, row + j * kLanes); });
    StoreUpTo(make(kVectors - 1), d, row + (kVectors - 1) * kLanes, columns - (kVectors - 1) * kLanes);
  }

  // The values are inside the range of the coding.
  HWY_INLINE void Store(const Block& block, const Coding& coding, int64_t row, int64_t column) const {
    const int64_t offset = row * block.row_stride + column;
    if (IsByte(coding.dtype)) {
      const int sign = SignBit(coding.dtype);
      const ByteVector bytes = ToBytes(hn::Set(kWords, coding.zero_point + sign)) ^ hn::Set(kBytes, sign);
      StoreUpTo(bytes, kBytes, static_cast<uint8_t*>(block.data) + offset, columns);
    } else if (coding.dtype == DType::kFloat32) {
      StoreVectors(kFloats, static_cast<float*>(block.data) + offset, [&](int j) { return v[j]; });
    } else {
      const hn::Rebind<uint16_t, Floats> d;
      const IntVector zero_point = SplatInt(coding.zero_point);
      StoreVectors(d, static_cast<uint16_t*>(block.data) + offset, [&](int j) {
        return hn::TruncateTo(d, hn::BitCast(hn::RebindToUnsigned<Floats>(), Nearest(v[j]) + zero_point));
      });
    }
  }
};

}  // namespace hb::cpu::integer::HEXBRIDGE_ISA
