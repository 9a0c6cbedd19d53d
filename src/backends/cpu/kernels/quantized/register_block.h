// A few vectors of levels, held in registers as floats, with the loads and stores that convert from and to tensors.
#pragma once

#include "backends/cpu/kernels/quantized/vector.h"

namespace hb::cpu::quantized::HEXBRIDGE_ISA {

// Rounds to the nearest int32, with ties to even. A value that is too low gives INT32_MIN. The caller must have clamped
// values that are too high.
HWY_INLINE IntVector Nearest(Vector x) {
#if HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86
  return IntVector{_mm512_maskz_cvtps_epi32(0xFFFF, x.raw)};
#elif HWY_TARGET == HWY_AVX2
  return IntVector{_mm256_cvtps_epi32(x.raw)};
#else
  return hn::NearestInt(x);
#endif
}

// Adds `zero_point` to four vectors of levels, and packs them into one vector of unsigned bytes, with saturation.
HWY_INLINE ByteVector PackBytes(const IntVector (&v)[4], WordVector zero_point) {
  const auto pair = [&](int i) { return hn::SaturatedAdd(hn::ReorderDemote2To(kWords, v[i], v[i + 1]), zero_point); };
  const ByteVector bytes = hn::ReorderDemote2To(kBytes, pair(0), pair(2));
  if constexpr (kLanes == 4) return bytes;
  // x86's pack instructions work within each 16 bytes, so wider vectors must be put back in order.
  constexpr int kBlocks = kLanes / 4;
  const IntVector lane = hn::Iota(kInts, 0);
  const IntVector order = hn::ShiftLeft<2>(lane & SplatInt(kBlocks - 1)) + hn::ShiftRight<kBlocks / 2>(lane);
  return hn::BitCast(kBytes, hn::TableLookupLanes(hn::BitCast(kInts, bytes), hn::IndicesFromVec(kInts, order)));
}

// kRows rows of kVectors vectors, of which only each row's last can reach past `columns`. At the bottom of a tensor the
// rows after `last_row` repeat that row, so that no loop needs a special case.
template <int kVectors, int kRows = 1>
struct RegisterBlock {
  int64_t columns;
  int64_t last_row = kRows - 1;
  Vector v[kRows][kVectors];

  HWY_INLINE int64_t RowOf(int i) const { return i == 0 ? 0 : Lesser(i, last_row); }

  // Replaces each vector by function(vector, row, index in the row).
  HWY_INLINE HWY_FLATTEN void Each(auto function) {
    Unrolled<kRows>([&](int i) { Unrolled<kVectors>([&](int j) { v[i][j] = function(v[i][j], i, j); }); });
  }

  template <class D>
  HWY_INLINE hn::Vec<D> LoadVector(D d, const hn::TFromD<D>* row, int j) const {
    return j + 1 < kVectors ? hn::LoadU(d, row + j * kLanes) : LoadUpTo(d, row + j * kLanes, columns - j * kLanes);
  }

  // Loads the levels of a tensor whose elements have the size of T. A signed type is read as the unsigned T, and `sign`
  // is then its sign bit.
  template <class T>
  HWY_INLINE void LoadAs(const Block& block, int64_t offset, int32_t zero_point, int sign = 0) {
    const T* corner = static_cast<const T*>(block.data) + offset;
    const hn::Rebind<T, Floats> d;
    const auto levels = [&](hn::Vec<decltype(d)> quantized) {
      if constexpr (hwy::IsFloat<T>()) {
        return quantized;
      } else {
        return ToFloats((hn::PromoteTo(kInts, quantized) ^ SplatInt(sign)) - SplatInt(zero_point + sign));
      }
    };
    const auto row = [&](int i) { return corner + RowOf(i) * block.row_stride; };
    if (block.column_stride != 0) return Each([&](Vector, int i, int j) { return levels(LoadVector(d, row(i), j)); });
    Each([&](Vector, int i, int) { return levels(hn::Set(d, *row(i))); });
  }

  HWY_INLINE void Load(const Block& block, const QuantType& quant_type, int64_t row, int64_t column) {
    const int64_t offset = row * block.row_stride + column * block.column_stride;
    if (quant_type.dtype == DType::kFloat32) return LoadAs<float>(block, offset, 0);
    if (IsByte(quant_type.dtype))
      return LoadAs<uint8_t>(block, offset, quant_type.zero_point, SignBit(quant_type.dtype));
    LoadAs<uint16_t>(block, offset, quant_type.zero_point, SignBit(quant_type.dtype));
  }

  HWY_INLINE void Bound(const Bounds& bounds) {
    if (bounds.low == -kInfinity && bounds.high == kInfinity) return;
    const Clamp clamp(bounds);
    Each([&](Vector x, int, int) { return clamp(x); });
  }

  // Quantizes row `i` to unsigned bytes. For int8 the caller adds 128 to `zero_point`, and flips the sign bits after.
  HWY_INLINE ByteVector ToBytes(int i, WordVector zero_point) const {
    IntVector levels[4];
    Unrolled<4>([&](int j) { levels[j] = Nearest(v[i][j < kVectors ? j : 0]); });
    return PackBytes(levels, zero_point);
  }

  // Stores make(row, index in the row) in the place of each vector.
  template <class D>
  HWY_INLINE void StoreVectors(D d, const Block& block, int64_t offset, auto make) const {
    auto* const corner = static_cast<hn::TFromD<D>*>(block.data) + offset;
    const int64_t stride = block.row_stride;
    Unrolled<kRows>([&](int i) {
      auto* row = corner + RowOf(i) * stride;
      Unrolled<kVectors - 1>([&](int j) { hn::StoreU(make(i, j), d, row + j * kLanes); });
      StoreUpTo(make(i, kVectors - 1), d, row + (kVectors - 1) * kLanes, columns - (kVectors - 1) * kLanes);
    });
  }

  // Rounds the levels, adds the zero point and stores them. They must be within the range of the type already.
  HWY_INLINE void Store(const Block block, const QuantType quant_type, int64_t row, int64_t column) const {
    const int64_t offset = row * block.row_stride + column;
    if (IsByte(quant_type.dtype)) {
      const int sign = SignBit(quant_type.dtype);
      Unrolled<kRows>([&](int i) {
        const ByteVector bytes = ToBytes(i, hn::Set(kWords, quant_type.zero_point + sign)) ^ hn::Set(kBytes, sign);
        StoreUpTo(bytes, kBytes, static_cast<uint8_t*>(block.data) + offset + RowOf(i) * block.row_stride, columns);
      });
    } else if (quant_type.dtype == DType::kFloat32) {
      StoreVectors(kFloats, block, offset, [&](int i, int j) { return v[i][j]; });
    } else {
      const hn::Rebind<uint16_t, Floats> d;
      StoreVectors(d, block, offset, [&](int i, int j) {
        const IntVector quantized = Nearest(v[i][j]) + SplatInt(quant_type.zero_point);
        return hn::TruncateTo(d, hn::BitCast(hn::RebindToUnsigned<Floats>(), quantized));
      });
    }
  }
};

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
