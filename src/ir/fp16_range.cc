#include "ir/fp16_range.h"

#include <cmath>

#include "ir/ops.h"

namespace hb {

std::vector<double> PeaksAlong(Value constant, int axis) {
  const Shape around =
      constant.rank() == 0 ? Shape{1, 1, 1} : AroundAxis(constant.shape(), NormalizeAxis(axis, constant.rank()));
  const std::vector<double> values = ReadReals(constant);
  std::vector<double> peaks(around[1]);
  for (auto value = values.begin(); value != values.end();) {
    for (double& peak : peaks) {
      for (int64_t i = 0; i < around[2]; ++i) peak = std::max(peak, std::abs(*value++));
    }
  }
  return peaks;
}

bool OverflowsHalf(Value constant) {
  return std::ranges::any_of(ReadReals(constant), [](double value) { return std::abs(value) > kMaxHalf; });
}

bool StaysInHalfRange(double before, double after) {
  if (after > before) return after <= kMaxHalf;
  // Trained models have dead channels, which are zero in half floats either way.
  const bool is_dead = before < kMinHalf / 2 || after < before * kMinNormalHalf * kMinNormalHalf;
  return after == before || after >= kMinNormalHalf || is_dead;
}

bool ScalesWithinHalfRange(Value weights, int axis, const std::vector<double>& factors) {
  const std::vector<double> peaks = PeaksAlong(weights, axis);
  for (size_t i = 0; i < peaks.size(); ++i) {
    if (!StaysInHalfRange(peaks[i], peaks[i] * std::abs(factors[i % factors.size()]))) return false;
  }
  return true;
}

}  // namespace hb
