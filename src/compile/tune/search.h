// Choosing the tuning config for a graph on the NPU: by a search, from the cache, or after a failure.
#pragma once

#include "compile/toolchain.h"

namespace hb {

// Shares some seconds among the graphs of a session. What one graph leaves passes to the rest.
class TuningBudget {
 public:
  TuningBudget(double seconds, size_t graphs) : seconds_(seconds), graphs_(graphs) {}
  // The seconds for the next graph; 0 only if there were none to begin with.
  double Next();

 private:
  double seconds_;
  size_t graphs_;
  Clock::time_point start_ = Clock::now();
};

// Lowers by the best config that is known. It first searches for up to `budget_s`, from where the cache's record stops,
// unless that record was made with as long a tune_s.
LoweredGraph LowerTuned(const Toolchain& toolchain, const Subgraph& subgraph, InputSpecs inputs, const Target& target,
                        double budget_s);

// Lowers a graph again without the NPU rewrites and the tuned settings, and records that choice in the cache. After a
// timeout it records nothing, since the graph may compile under another limit; nor for a graph with mends or probes.
LoweredGraph LowerAfterFailure(const Toolchain& toolchain, const LoweredGraph& failed, const Target& target,
                               const CompileFailure& failure);

}  // namespace hb
