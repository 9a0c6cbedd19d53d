#include "ir/fp16_range.h"

#include <cmath>

#include "ir/ops.h"

namespace hb {

std::vector<double> PeaksAlong(Value constant, int axis) {
  const Shape around =
      constant.rank() == 0 ? Shape{1, 1, 1} : AroundAxis(constant.shape(), NormalizeAxis(axis, constant.rank()));
  const std::vector<double> values = ReadDoubles(constant);
  std::vector<double> peaks(around[1]);
  for (auto value = values.begin(); value != values.end();) {
    for (double& peak : peaks) {
      for (int64_t i = 0; i < around[2]; ++i) peak = std::max(peak, std::abs(*value++));
    }
  }
  return peaks;
}

bool OverflowsFp16(Value constant) {
  return std::ranges::any_of(ReadDoubles(constant), [](double value) { return std::abs(value) > kMaxFp16; });
}

bool StaysInFp16Range(double before, double after) {
  if (after > before) return after <= kMaxFp16;
  // Trained models have dead channels, whose weights or whose factor are so small that fp16 gives zero either way.
  const bool is_dead = before < kMinFp16 / 2 || after < before * kMinNormalFp16 * kMinNormalFp16;
  return after == before || after >= kMinNormalFp16 || is_dead;
}

bool ScalesWithinFp16Range(Value weights, int axis, const std::vector<double>& factors) {
  const std::vector<double> peaks = PeaksAlong(weights, axis);
  for (size_t i = 0; i < peaks.size(); ++i) {
    if (!StaysInFp16Range(peaks[i], peaks[i] * std::abs(factors[i % factors.size()]))) return false;
  }
  return true;
}

}  // namespace hb
