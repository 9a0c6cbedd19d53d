#include "verify/coverage.h"

namespace hb {
namespace {

enum Trait : uint64_t { kIsFloat = 1, kHasNegative = 2, kHasZero = 4, kIsNotFinite = 8 };

// A comparison vouches for values from a quarter to twice the size. Quiet inputs count, since they may underflow.
constexpr double kQuieter = 0.25, kLouder = 2;
// Beyond fp16's range, all sizes are alike to a backend.
constexpr double kHighestLevel = 0x1p17;

}  // namespace

InputLevel::InputLevel(const ValueRange& range, bool is_float)
    : peak(is_float ? std::min(range.peak(), kHighestLevel) : range.peak()),
      mean(is_float ? std::min(range.mean, kHighestLevel) : 0),
      traits((is_float ? kIsFloat : Trait{}) | (range.low < 0 ? kHasNegative : Trait{}) |
             (range.least == 0 ? kHasZero : Trait{}) | (range.is_finite() ? Trait{} : kIsNotFinite)) {}

bool InputLevel::Covers(const InputLevel& other) const {
  const auto is_near = [](double size, double compared) {
    return size >= compared * kQuieter && size <= compared * kLouder;
  };
  if ((other.traits & ~traits) != 0) return false;
  if ((traits & kIsFloat) == 0) return other.peak <= peak * kLouder && (other.peak > 0 || peak == 0);
  return is_near(other.peak, peak) && is_near(other.mean, mean);
}

bool AreAlike(const InputLevels& compared, const InputLevels& levels) {
  return std::ranges::equal(
      compared, levels, [](const InputLevel& a, const InputLevel& b) { return a.traits == b.traits && a.Covers(b); });
}

bool Coverage::Covers(const InputLevels& levels) const {
  return std::ranges::equal(agreed, levels, [](const std::vector<InputLevel>& known, const InputLevel& level) {
    return std::ranges::any_of(known, [&](const InputLevel& one) { return one.Covers(level); });
  });
}

void Coverage::Add(const InputLevels& levels) {
  agreed.resize(levels.size());
  for (size_t i = 0; i < levels.size(); ++i) {
    if (std::ranges::none_of(agreed[i], [&](const InputLevel& one) { return one.Covers(levels[i]); }))
      agreed[i].push_back(levels[i]);
  }
}

bool Sampler::PicksNext() {
  if (++since_ < gap_) return false;
  since_ = 0;
  gap_ = std::min(2 * gap_, kLongestGap);
  return true;
}

uint64_t Sampler::GapToResume() const { return std::min(4 * gap_, kLongestGap); }

}  // namespace hb
