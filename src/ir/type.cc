#include "ir/type.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "ir/shape.h"

namespace hb {
namespace {

struct TypeRow {
  std::string_view name;
  size_t size;
  double lowest, highest;
};

template <class T>
constexpr TypeRow Row(std::string_view name) {
  return {name, sizeof(T), static_cast<double>(std::numeric_limits<T>::lowest()),
          static_cast<double>(std::numeric_limits<T>::max())};
}

constexpr TypeRow kTypes[] = {Row<float>("float32"),   {"float16", 2, -65504, 65504}, Row<double>("float64"),
                              Row<int8_t>("int8"),     Row<int16_t>("int16"),         Row<int32_t>("int32"),
                              Row<int64_t>("int64"),   Row<uint8_t>("uint8"),         Row<uint16_t>("uint16"),
                              Row<uint32_t>("uint32"), Row<uint64_t>("uint64"),       Row<bool>("bool")};

const TypeRow& RowOf(DType dtype) { return kTypes[static_cast<int>(dtype)]; }

void VerifyQuant(const TensorType& type) {
  const Quant& quant = *type.quant;
  if (IsFloat(type.dtype) || type.dtype == DType::kBool || SizeOf(type.dtype) > 4) {
    Fail<InvalidArgument>("{} cannot be quantised", NameOf(type.dtype));
  }
  if (quant.axis >= type.rank() || quant.scales.size() != (quant.per_axis() ? type.shape[quant.axis] : 1) ||
      quant.zero_points.size() != quant.scales.size()) {
    Fail<ShapeMismatch>("{} scales and {} zero points do not fit axis {} of {}", quant.scales.size(),
                        quant.zero_points.size(), quant.axis, ToString(type.shape));
  }
}

}  // namespace

size_t SizeOf(DType dtype) { return RowOf(dtype).size; }
std::string_view NameOf(DType dtype) { return RowOf(dtype).name; }
double Lowest(DType dtype) { return RowOf(dtype).lowest; }
double Highest(DType dtype) { return RowOf(dtype).highest; }

QuantPtr PerTensor(float scale, int32_t zero_point) { return std::make_shared<Quant>(Quant{{scale}, {zero_point}}); }

double NearestLevel(const Element& element, double real) {
  const double stored = std::nearbyint(real / element.quant->scale()) + element.quant->zero_point();
  return std::clamp(stored, Lowest(element.dtype), Highest(element.dtype));
}

int64_t TensorType::count() const { return Product(shape); }

void Verify(const TensorType& type) {
  if (type.dtype >= DType::kCount) Fail<InvalidArgument>("unknown element type {}", static_cast<int>(type.dtype));
  if (type.rank() > kMaxRank) Refuse(RefusalKind::kTooLarge, "rank {} is above the limit of {}", type.rank(), kMaxRank);
  double count = 1;
  for (int64_t dim : type.shape) {
    if (dim < 0) Fail<ShapeMismatch>("the shape {} has a negative size", ToString(type.shape));
    count *= std::max<double>(dim, 1);
  }
  if (count >= kMaxElements)
    Refuse(RefusalKind::kTooLarge, "a tensor of shape {} is above the limit of 2^32 elements", ToString(type.shape));
  if (type.quant) VerifyQuant(type);
}

std::string ToString(const Ints& values) { return fmt::format("[{}]", fmt::join(values, ",")); }

std::string ToString(const TensorType& type) {
  std::string text = fmt::format("{}{}", NameOf(type.dtype), ToString(type.shape));
  if (!type.quant) return text;
  if (type.quant->per_axis()) return fmt::format("{}(per axis {})", text, type.quant->axis);
  return fmt::format("{}(scale {}, zero {})", text, type.quant->scale(), type.quant->zero_point());
}

}  // namespace hb
