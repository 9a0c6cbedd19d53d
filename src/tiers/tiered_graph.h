// A graph that the CPU runs until the backend's version is ready. The change comes between runs.
#pragma once

#include "runtime/run_args.h"
#include "tiers/background.h"

namespace hb {

// Makes the backend's version, in the background. It is given the inputs of a run, and returns null if there is to be
// none. It may throw only Cancelled.
using CompileForBackend = std::function<RunFunction(std::span<const InputTensor> sample)>;

class TieredGraph {
 public:
  // Compiling starts once the CPU has answered `runs_before_compiling` runs. `background` must outlive this object.
  TieredGraph(RunFunction on_cpu, CompileForBackend compile, int runs_before_compiling, Background& background);
  TieredGraph(const TieredGraph&) = delete;
  // It cancels the compile, and does not wait for that.
  ~TieredGraph() { job_->is_cancelled = true; }

  // On any number of threads.
  void Run(const RunArgs& args);

 private:
  // The job shares it, and may outlive this object.
  struct Tier {
    std::mutex mutex;
    std::shared_ptr<const RunFunction> run;
  };

  const std::shared_ptr<Tier> tier_ = std::make_shared<Tier>();
  const std::shared_ptr<BackgroundJob> job_ = std::make_shared<BackgroundJob>();
  CompileForBackend compile_;
  std::atomic<int64_t> runs_left_;
  Background& background_;
};

}  // namespace hb
