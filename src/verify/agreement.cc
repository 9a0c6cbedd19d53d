#include "verify/agreement.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/elements.h"

namespace hb {
namespace {

// A number below this is a mask. It must be matched, but does not set the scale for the others.
constexpr double kMask = -1e8;
// What stands for the largest expected number when all are zero.
constexpr double kPeakOfZeros = 1e-3;

// These shares are always allowed: of the peak for the largest difference, and of the root mean square for its own.
constexpr double kLargestShare = 9e-3, kRmsShare = 1.5e-2;
// Rounding excuses more, as far as the disturbed runs show it. But a formula that magnifies rounding without limit is
// not fit for fp16, so the excuse is capped, by a share that grows with the graph's depth.
constexpr double kSharePerNode = 1e-3, kMostLargestShare = 0.15, kMostRmsShare = 2.5e-2;
// A few random disturbances do not find the worst case.
constexpr double kRoundingMargin = 4, kTieMargin = 1.5;

double PeakOf(const Measurement& measured) { return measured.peak > 0 ? measured.peak : kPeakOfZeros; }

}  // namespace

void Difference::Widen(const Difference& other) {
  largest = std::max(largest, other.largest);
  rms = std::max(rms, other.rms);
  unequal = std::max(unequal, other.unequal);
}

double Measurement::Error() const { return unequal > 0 ? INFINITY : largest / PeakOf(*this); }

Measurement Measure(const TensorType& type, const void* got, const void* expected) {
  constexpr int64_t kChunk = 1024;
  Measurement result{.count = type.count()};
  const bool has_steps = type.quant && !type.quant->per_axis();
  const double zero = has_steps ? type.quant->zero_point() : 0, step = has_steps ? type.quant->scale() : 1;
  const auto add = [&](double a, double b) {
    if (!std::isfinite(a) || !std::isfinite(b) || b <= kMask) {
      const bool is_matched = a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a / b - 1) <= kLargestShare;
      result.unequal += is_matched ? 0 : 1;
      return;
    }
    result.largest = std::max(result.largest, std::abs(a - b));
    result.peak = std::max(result.peak, std::abs(b));
    result.rms += (a - b) * (a - b);
    result.expected_rms += b * b;
  };
  WithLane(type.dtype, [&]<class Lane>(Lane) {
    std::array<Lane, kChunk> a, b;
    for (int64_t first = 0; first < result.count; first += kChunk) {
      const int64_t size = std::min(kChunk, result.count - first);
      LoadElements(type.dtype, got, first, 1, size, a.data());
      LoadElements(type.dtype, expected, first, 1, size, b.data());
      for (int64_t i = 0; i < size; ++i) {
        if (IsFloat(type.dtype) || type.quant) {
          add((static_cast<double>(a[i]) - zero) * step, (static_cast<double>(b[i]) - zero) * step);
        } else {
          result.unequal += a[i] != b[i] ? 1 : 0;
        }
      }
    }
  });
  const auto count = static_cast<double>(std::max<int64_t>(result.count, 1));
  result.rms = std::sqrt(result.rms / count);
  result.expected_rms = std::sqrt(result.expected_rms / count);
  return result;
}

Leeway Leeway::AtMostRounding() const { return {depth, natural_scale, {INFINITY, INFINITY}, ties}; }

double Excess(const Measurement& measured, const Leeway& leeway) {
  const double peak = PeakOf(measured), rms = measured.peak > 0 ? measured.expected_rms : kPeakOfZeros;
  const double natural_rms =
      leeway.natural_scale / std::sqrt(static_cast<double>(std::max<int64_t>(measured.count, 1)));
  const double most_largest =
      std::clamp(leeway.depth * kSharePerNode, kLargestShare, kMostLargestShare) * std::max(peak, leeway.natural_scale);
  const double most_rms = kMostRmsShare * std::max(rms, natural_rms);
  const double allowed_largest =
      std::clamp(kRoundingMargin * leeway.rounding.largest, kLargestShare * peak, most_largest) +
      kTieMargin * leeway.ties.largest;
  const double allowed_rms =
      std::clamp(kRoundingMargin * leeway.rounding.rms, kRmsShare * rms, most_rms) + kTieMargin * leeway.ties.rms;
  if (measured.unequal > 2 * leeway.ties.unequal) return INFINITY;
  return std::max(measured.largest / allowed_largest, measured.rms / allowed_rms);
}

}  // namespace hb
