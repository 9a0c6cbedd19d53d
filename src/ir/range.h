// What the elements of a tensor span, found in one pass over them.
#pragma once

#include <algorithm>
#include <cmath>

#include "ir/type.h"

namespace hb {

// Infinities count as numbers, and NaN only sets its flag. A quantized tensor's are in levels.
struct ValueRange {
  double low = INFINITY, high = -INFINITY;
  double least = INFINITY, mean = 0;  // of the magnitudes
  bool has_nan = false;

  // The largest magnitude.
  double peak() const { return std::max({high, -low, 0.0}); }
  bool is_finite() const { return !has_nan && std::isfinite(peak()); }
};

// Of `count` elements that lie `stride` elements apart.
ValueRange ScanRange(DType dtype, const void* data, int64_t count, int64_t stride = 1);

}  // namespace hb
