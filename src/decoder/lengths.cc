#include "decoder/lengths.h"

#include <algorithm>

namespace hb::decoder {
namespace {

std::optional<Size> FitSize(int64_t first, int64_t second, const std::array<Lengths, 2>& lengths) {
  using enum Length;
  for (const bool per_sequence : {false, true}) {
    for (const Length length : {kNone, kTokens, kPast, kTotal, kSource, kWindow}) {
      Size size{1, length, per_sequence};
      const int64_t unit = size.At(lengths[0]);
      if (unit == 0) continue;
      size.factor = first / unit;
      if (size.At(lengths[0]) == first && size.At(lengths[1]) == second) return size;
    }
  }
  return std::nullopt;
}

}  // namespace

int64_t Size::At(const Lengths& lengths) const {
  const std::array units{int64_t{1},     lengths.tokens, lengths.past, lengths.past + lengths.tokens,
                         lengths.source, lengths.window};
  return factor * units.at(static_cast<size_t>(length)) * (per_sequence ? lengths.batch : 1);
}

TensorType OpenType::At(const Lengths& lengths) const {
  TensorType type(dtype, {});
  for (const Size& size : sizes) type.shape.push_back(size.At(lengths));
  return type;
}

int OpenType::TokenAxis() const {
  const auto found = std::ranges::find(sizes, Length::kTokens, &Size::length);
  return found == sizes.end() ? -1 : static_cast<int>(found - sizes.begin());
}

bool OpenType::IsByToken() const {
  return std::ranges::none_of(sizes, &Size::FollowsCache) &&
         std::ranges::count(sizes, Length::kTokens, &Size::length) <= 1;
}

std::optional<OpenType> FitType(DType dtype, const std::array<Shape, 2>& shapes,
                                const std::array<Lengths, 2>& lengths) {
  if (shapes[0].size() != shapes[1].size()) return std::nullopt;
  OpenType type{dtype};
  for (size_t axis = 0; axis < shapes[0].size(); ++axis) {
    const std::optional<Size> size = FitSize(shapes[0][axis], shapes[1][axis], lengths);
    if (!size) return std::nullopt;
    type.sizes.push_back(*size);
  }
  return type;
}

}  // namespace hb::decoder
