// Which runs must be compared with the CPU: those whose inputs are unlike any that were, and a thinning sample of the
// rest. It needs no backend.
#pragma once

#include <span>
#include <vector>

#include "ir/range.h"

namespace hb {

// What matters of one input's values. The cache holds its bytes.
struct InputLevel {
  InputLevel() = default;
  InputLevel(const ValueRange& range, bool is_float);

  // Whether a comparison at this level vouches for `other`.
  bool Covers(const InputLevel& other) const;

  double peak = 0, mean = 0;  // of the magnitudes. The mean is 0 for integers, which may be small without harm.
  uint64_t traits = 0;        // it is float, has negative values, has zeros, is not finite
};
using InputLevels = std::vector<InputLevel>;

// Whether each input has the same traits in both, and a size that is covered.
bool AreAlike(const InputLevels& compared, const InputLevels& levels);

struct Coverage {
  bool Covers(const InputLevels& levels) const;
  void Add(const InputLevels& levels);

  // For each input, the levels at which the backend agreed. Inputs count singly, since a model may have hundreds.
  std::vector<std::vector<InputLevel>> agreed;
};

// Picks runs at gaps that double, from `first_gap`.
class Sampler {
 public:
  static constexpr uint64_t kFirstGap = 8, kLongestGap = 1 << 16;
  explicit Sampler(uint64_t first_gap = kFirstGap) : gap_(first_gap) {}

  // Counts a run, and tells whether it is picked.
  bool PicksNext();
  // The gap with which another process begins. That is longer than all that this one has counted.
  uint64_t GapToResume() const;

 private:
  uint64_t gap_, since_ = 0;
};

}  // namespace hb
