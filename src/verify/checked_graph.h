// A graph whose answers are checked. Each run goes one of three ways: to the backend behind its guards, to the CPU, or
// to both for a comparison.
#pragma once

#include <mutex>

#include "verify/review.h"

namespace hb {

// How a checked graph tells its session of what happens. Any thread may call them.
struct CheckListener {
  std::function<void(const Verdicts& verdicts)> learned;  // after each comparison
  std::function<void(const NamedHostPart& cause)> diverted;
  std::function<void(const RunWork& work)> ran;
};

class CheckedGraph {
 public:
  // `executable` was built with the placement of `verdicts`. `build_on_cpu` compiles the whole subgraph for our CPU
  // backend.
  CheckedGraph(GraphSource source, Verdicts verdicts, ExecutablePtr executable,
               std::function<ExecutablePtr()> build_on_cpu, CheckListener listener);

  // On any number of threads. Throws as Review does.
  void Run(const RunArgs& args);

 private:
  struct Route {
    ExecutablePtr executable;                // null unless the backend may answer alone
    std::optional<NamedHostPart> diversion;  // set if the CPU answers
  };

  Route Choose(std::span<const InputTensor> inputs, std::span<const ValueRange> ranges, const InputLevels& levels,
               bool counts);
  std::optional<NamedHostPart> DiversionFor(const GuardTripped& tripped) const;  // with `mutex_` held
  bool Follow(const Route& route, const RunArgs& args);
  void RunOnCpu(const RunArgs& args, const NamedHostPart& cause);
  void Compare(const RunArgs& args, const InputLevels& levels);

  const GraphSource source_;
  const std::function<ExecutablePtr()> build_on_cpu_;
  const CheckListener listener_;

  std::mutex slow_mutex_;  // held for a comparison
  std::mutex mutex_;       // held briefly, for what follows
  Verdicts verdicts_;
  ExecutablePtr executable_, on_cpu_;
  Sampler sampler_;
  FeedbackWatch feedback_;
  bool has_new_links_ = false;
  bool is_suspect_ = false;  // a comparison has disagreed, and the mend is not ready
  int runs_since_cpu_ = 0;
};

}  // namespace hb
