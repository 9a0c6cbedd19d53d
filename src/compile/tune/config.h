// The choices that decide how fast a graph runs on the NPU, and the record of a search among them.
#pragma once

#include <set>

#include "compile/cache.h"
#include "passes/pipeline.h"

namespace hb {

// One candidate of the search, as changes to what the session's options give.
struct TuningConfig {
  bool npu_rewrites = true;
  TokenGrid token_grid = TokenGrid::kUsual;
  std::set<std::string, std::less<>> without;  // names of rewrites
  int32_t level = 0;                           // of optimisation; 0 keeps the session's
  int32_t preset = -1;  // one of HTP's numbered sets of compiler heuristics (its key P); -1 for none

  // "tall token grid, without split_heads, preset 6"
  std::string Describe() const;
  bool operator==(const TuningConfig&) const = default;
};

// What one candidate turned out to cost.
struct Trial {
  TuningConfig config;
  Digest fingerprint;     // of the graph and the settings that it gave
  double cost = 0;        // 0 if there is none
  double spread = 1;      // the upper estimate over the estimate
  uint64_t unpriced = 0;  // operators that the estimate leaves out
  double seconds = 0;     // that the trial took
  std::string refusal;    // why it cannot be chosen, if it cannot
};

// The search for one graph, which the cache keeps so that it can go on later.
struct Tuning {
  TuningConfig chosen;
  std::vector<Trial> trials;  // the first is the default. Empty if a failure to compile made the choice.
  bool is_timed = false;      // costs are microseconds on this NPU, not estimated cycles
  int32_t proxy_soc = 0;      // the SoC whose estimates were used, if it is not the target
  bool is_complete = false;   // no candidate is left
  double budget_s = 0;        // of all searches so far
  bool from_cache = false;
};

// Null if the cache has no record.
std::optional<Tuning> ReadTuning(const Cache& cache, const Digest& key);
void WriteTuning(const Cache& cache, const Digest& key, std::string_view label, const Tuning& tuning);

}  // namespace hb
