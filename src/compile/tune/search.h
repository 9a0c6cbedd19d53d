// Choosing the recipe for a graph on the NPU: by a search, from the cache, or after a failure.
#pragma once

#include "base/process.h"
#include "compile/lowered_graph.h"

namespace hb {

// Shares the option tune_s among a session's graphs. What one leaves passes to the rest.
class TuningBudget {
 public:
  // `declared` holds the sets of shapes of each partition. Warns of a partition that has none.
  TuningBudget(Setup& setup, const std::vector<std::vector<InputSpecs>>& declared);
  // The seconds for the next graph; 0 only if tuning is off.
  double Next();

 private:
  double seconds_;
  size_t graphs_ = 0;
  Clock::time_point start_ = Clock::now();
};

// The draft by the best recipe that is known. It searches for up to `budget_s`, from where the cache's record stops,
// unless that record has had as long a tune_s.
LoweredGraph LowerTuned(const Subgraph& subgraph, InputSpecs inputs, const Target& target, Setup& setup,
                        double budget_s = 0);

// The draft without the NPU rewrites and the tuned settings, for one that did not compile.
// With `remember`, the cache keeps the choice.
LoweredGraph LowerPlain(const LoweredGraph& failed, const Target& target, Setup& setup, bool remember);

}  // namespace hb
