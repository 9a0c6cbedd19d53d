// Bounds that the elements of a tensor must keep for a backend's answer to be trusted.
#pragma once

#include <optional>
#include <string>

#include "ir/range.h"

namespace hb {

// NaN keeps no bounds.
struct BoundsCheck {
  std::string what, why;  // for the message: "the input 'x'", and "fp16 ends at 65504"
  double low, high;
  double least = 0;               // the smallest magnitude that is allowed
  int32_t first = 0, stride = 1;  // which of the elements are meant

  // A value of `range` that is out of bounds; null if there is none.
  std::optional<double> Offender(const ValueRange& range) const {
    if (range.has_nan) return NAN;
    if (range.low < low) return range.low;
    if (range.high > high) return range.high;
    return range.least < least ? std::optional(range.least) : std::nullopt;
  }
};

}  // namespace hb
