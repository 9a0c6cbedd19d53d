#pragma once

#include <set>

#include "base/text.h"

namespace hb {

// The options that bear on compiling. Those that are named after an option are described in docs/options.md.
struct CompileSettings {
  std::set<std::string, std::less<>> disabled_rewrites;
  std::set<std::string, std::less<>> printed_passes;  // after which the graph is logged
  bool disable_cpu_ep_fallback, compile_in_process, share_weights;
  double compile_timeout_s, tune_s;
  bool is_timeout_given;  // the user set compile_timeout_s
  bool is_level_given;    // the user chose the compiler's optimisation level, so tuning leaves it alone
  bool has_guards;        // programs check the bounds of what enters and leaves the backend
  bool is_reported;       // a report wants the rewrites counted, and the compiler's estimates
  Path cache_folder;      // empty when the cache is off
  uint64_t cache_limit_bytes, context_limit_bytes;
  std::string model_name = {};  // for the labels of the cache's entries
};

}  // namespace hb
