#include "ir/elements.h"

#include <hwy/base.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ir/shape.h"

namespace hb {
namespace {

// A bool as tensors hold it: one byte, which is true unless it is zero.
struct StoredBool {
  uint8_t byte;
};

template <class Function>
void WithStoredType(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::kFloat32:
      return function(float{});
    case DType::kFloat16:
      return function(hwy::float16_t{});
    case DType::kFloat64:
      return function(double{});
    case DType::kInt8:
      return function(int8_t{});
    case DType::kInt16:
      return function(int16_t{});
    case DType::kInt32:
      return function(int32_t{});
    case DType::kInt64:
      return function(int64_t{});
    case DType::kUInt8:
      return function(uint8_t{});
    case DType::kUInt16:
      return function(uint16_t{});
    case DType::kUInt32:
      return function(uint32_t{});
    case DType::kUInt64:
      return function(uint64_t{});
    default:
      return function(StoredBool{});
  }
}

// Highway's scalar fp16 conversions saturate where IEEE 754 has infinities and NaN, so Widen and Narrow handle those.
float Widen(hwy::float16_t half) {
  const auto bits = hwy::BitCastScalar<uint16_t>(half);
  if ((bits & 0x7C00) != 0x7C00) return hwy::F32FromF16(half);
  return bits & 0x3FF ? NAN : bits & 0x8000 ? -INFINITY : INFINITY;
}

hwy::float16_t Narrow(float value) {
  if (std::abs(value) < 65520) return hwy::F16FromF32(value);
  return hwy::BitCastScalar<hwy::float16_t>(uint16_t(std::isnan(value) ? 0x7E00 : value < 0 ? 0xFC00 : 0x7C00));
}

template <class To, class From>
To As(From value) {
  if constexpr (std::is_same_v<From, StoredBool>) {
    return value.byte != 0;
  } else if constexpr (std::is_same_v<To, StoredBool>) {
    return {value != 0};
  } else if constexpr (std::is_same_v<From, hwy::float16_t>) {
    return As<To>(Widen(value));
  } else if constexpr (std::is_same_v<To, hwy::float16_t>) {
    return Narrow(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if (std::is_same_v<To, uint64_t> && value >= 0x1p63) return value < 0x1p64 ? To(uint64_t(value)) : To(UINT64_MAX);
    return static_cast<To>(std::abs(value) < 0x1p63 ? static_cast<int64_t>(value) : value > 0 ? INT64_MAX : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

template <class T>
void CopyRegion(const Shape& shape, const T* source, const Ints& from, T* target, const Ints& to) {
  ForEachRow<2>(shape, {from, to}, [&](const auto& offsets, int64_t length, const auto& steps) {
    const T* in = source + offsets[0];
    T* out = target + offsets[1];
    if (steps[0] == 1 && steps[1] == 1) {
      std::copy_n(in, length, out);
    } else {
      for (int64_t i = 0; i < length; ++i) out[i * steps[1]] = in[i * steps[0]];
    }
  });
}

// A transpose reads each element of a row from a different cache line, and those lines often compete for one cache set.
// So the rows are taken in the source's order, and pass through a small tile, which uses up a line at each visit.
template <class T>
void CopyInTiles(const Shape& shape, const void* source, const Ints& from, void* target, const Ints& to) {
  constexpr int64_t kColumns = 32, kRows = 16;
  const auto* in = static_cast<const T*>(source);
  auto* out = static_cast<T*>(target);
  if (shape.size() < 2 || shape.back() < 8 || from.back() < kColumns || to.back() != 1) {
    return CopyRegion(shape, in, from, out, to);
  }
  Ints axes = Iota(0, std::ssize(shape) - 1);
  std::sort(axes.begin(), axes.end(), [&](int64_t a, int64_t b) { return from[a] > from[b]; });
  const Shape outer = Permute(shape, axes);
  const std::array<Ints, 2> strides{Permute(from, axes), Permute(to, axes)};
  for (int64_t begin = 0, stride = from.back(); begin < shape.back(); begin += kColumns) {
    const int64_t columns = std::min(kColumns, shape.back() - begin);
    int64_t reads[kRows] = {}, writes[kRows], rows = 0;
    const auto flush = [&] {
      T tile[kRows][kColumns];
      for (int64_t j = 0; j < columns; ++j) {
        const T* column = in + (begin + j) * stride;
        for (int64_t i = 0; i < rows; ++i) tile[i][j] = column[reads[i]];
      }
      for (int64_t i = 0; i < rows; ++i) std::copy_n(tile[i], columns, out + writes[i] + begin);
      rows = 0;
    };
    ForEachRow<2>(outer, strides, [&](const auto& offsets, int64_t length, const auto& steps) {
      for (int64_t i = 0; i < length; ++i) {
        reads[rows] = offsets[0] + i * steps[0];
        writes[rows] = offsets[1] + i * steps[1];
        if (++rows == kRows) flush();
      }
    });
    flush();
  }
}

}  // namespace

template <class Lane>
void LoadElements(DType dtype, const void* data, int64_t first, int64_t stride, int64_t count, Lane* lanes) {
  WithStoredType(dtype, [&]<class T>(T) {
    const T* elements = static_cast<const T*>(data) + first;
    for (int64_t i = 0; i < count; ++i) lanes[i] = As<Lane>(elements[i * stride]);
  });
}

template <class Lane>
void StoreElements(DType dtype, void* data, int64_t first, int64_t stride, int64_t count, const Lane* lanes) {
  WithStoredType(dtype, [&]<class T>(T) {
    T* elements = static_cast<T*>(data) + first;
    for (int64_t i = 0; i < count; ++i) elements[i * stride] = As<T>(lanes[i]);
  });
}

template void LoadElements(DType, const void*, int64_t, int64_t, int64_t, double*);
template void LoadElements(DType, const void*, int64_t, int64_t, int64_t, int64_t*);
template void LoadElements(DType, const void*, int64_t, int64_t, int64_t, uint64_t*);
template void StoreElements(DType, void*, int64_t, int64_t, int64_t, const double*);
template void StoreElements(DType, void*, int64_t, int64_t, int64_t, const int64_t*);
template void StoreElements(DType, void*, int64_t, int64_t, int64_t, const uint64_t*);

void CastElements(DType from, const void* source, DType to, void* target, int64_t count) {
  WithLane(from, [&]<class Lane>(Lane) {
    constexpr int64_t kChunk = 256;
    Lane lanes[kChunk];
    for (int64_t first = 0; first < count; first += kChunk) {
      LoadElements(from, source, first, 1, std::min(kChunk, count - first), lanes);
      StoreElements(to, target, first, 1, std::min(kChunk, count - first), lanes);
    }
  });
}

void CopyStrided(const Shape& shape, size_t size, const void* source, const Ints& source_strides, void* target,
                 const Ints& target_strides) {
  const auto copy = size == 1   ? CopyInTiles<uint8_t>
                    : size == 2 ? CopyInTiles<uint16_t>
                    : size == 4 ? CopyInTiles<uint32_t>
                                : CopyInTiles<uint64_t>;
  copy(shape, source, source_strides, target, target_strides);
}

}  // namespace hb
