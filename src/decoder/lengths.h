// The few sizes that vary between the steps of a decoder, and tensor types whose dimensions follow from them.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ir/type.h"

namespace hb::decoder {

struct Lengths {
  int64_t batch = 1;
  int64_t tokens = 1;  // that this step reads
  int64_t past = 0;    // the rows of the caches that grow
  int64_t source = 0;  // the rows of the caches that hold an encoder's keys and values
  int64_t window = 0;  // the rows of the caches that evict their oldest
};

// Stored formats hold these numbers: append only. kTotal is the past and the tokens together.
enum class Length : uint8_t { kNone, kTokens, kPast, kTotal, kSource, kWindow };

// The size of one axis: a factor, times a length, and perhaps times the batch.
struct Size {
  int64_t factor = 1;
  Length length = Length::kNone;
  bool per_sequence = false;

  int64_t At(const Lengths& lengths) const;
  bool FollowsCache() const { return length > Length::kTokens; }
  auto operator<=>(const Size&) const = default;
};

struct OpenType {
  DType dtype = DType::kFloat32;
  std::vector<Size> sizes;

  TensorType At(const Lengths& lengths) const;
  // The first axis that counts tokens; -1 if none does. If it counts sequences too, the tokens vary faster.
  int TokenAxis() const;
  // Whether one step's tensor has the same size whatever the caches hold, with at most one axis of tokens.
  bool IsByToken() const;
  auto operator<=>(const OpenType&) const = default;
};

// The type that has these two shapes at these two lengths; null if there is none.
std::optional<OpenType> FitType(DType dtype, const std::array<Shape, 2>& shapes, const std::array<Lengths, 2>& lengths);

}  // namespace hb::decoder
