// The types of tensors in the IR: an element type, an optional quantization and a static shape.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/small_vector.h"

namespace hb {

using Ints = SmallVector<int64_t, 5>;
using Shape = Ints;

inline constexpr int kMaxRank = 16;
inline constexpr int64_t kMaxElements = int64_t{1} << 32;

// Stored formats hold these numbers: append only.
enum class DType : uint8_t {
  kFloat32,
  kFloat16,
  kFloat64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kBool,
  kCount
};

size_t SizeOf(DType dtype);
std::string_view NameOf(DType dtype);
inline bool IsFloat(DType dtype) { return dtype <= DType::kFloat64; }
inline bool IsSigned(DType dtype) { return dtype <= DType::kInt64; }
// The finite range of the type.
double Lowest(DType dtype);
double Highest(DType dtype);

// A linear quantization: value = (level - zero_point) * scale, for the whole tensor or for each index of `axis`.
struct Quant {
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  int axis = -1;

  bool per_axis() const { return axis >= 0; }
  float scale() const { return scales[0]; }
  int32_t zero_point() const { return zero_points[0]; }
  bool operator==(const Quant&) const = default;
};
using QuantPtr = std::shared_ptr<const Quant>;
QuantPtr PerTensor(float scale, int32_t zero_point);

// The type of one element. `quant` is null unless it is quantized.
struct Element {
  DType dtype = DType::kFloat32;
  QuantPtr quant;

  bool operator==(const Element& other) const {
    return dtype == other.dtype && (quant == other.quant || (quant && other.quant && *quant == *other.quant));
  }
};

// Quantizes `real` for an element with a per-tensor quantization: the nearest level, saturated.
double NearestLevel(const Element& element, double real);

// The type of a tensor, which is always dense and row-major.
struct TensorType : Element {
  Shape shape;

  TensorType() = default;
  TensorType(Element element, Shape dims) : Element(std::move(element)), shape(std::move(dims)) {}
  TensorType(DType type, Shape dims) : Element{type}, shape(std::move(dims)) {}

  const Element& element() const { return *this; }
  int rank() const { return static_cast<int>(shape.size()); }
  int64_t count() const;
  size_t bytes() const { return count() * SizeOf(dtype); }
  bool operator==(const TensorType&) const = default;
};

// Throws if the type is malformed or beyond kMaxRank or kMaxElements.
void Verify(const TensorType& type);

std::string ToString(const Ints& values);
std::string ToString(const TensorType& type);

}  // namespace hb
