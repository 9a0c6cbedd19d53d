// Compiling in a child process. Qualcomm's compiler cannot be interrupted, can crash, and blocks every run in its
// process while it works.
#pragma once

#include <mutex>

#include "base/process.h"
#include "compile/request.h"

namespace hb {

// No child process can be started here.
struct NoWorker : Error {
  using Error::Error;
};

// Someone ended the child, which says nothing about the graph, so no verdict may be drawn from it or cached.
struct CompileInterrupted : Error {
  using Error::Error;
};

// Starting a child takes longer than a small compile, so one is kept for a few seconds after each request.
class Workers {
 public:
  // As CompileRequestHere, with `timeout_s` for each graph. Throws NoWorker if no child can be started, or
  // CompileInterrupted.
  CompileResult Run(std::string_view request, double timeout_s, const std::function<void(size_t graph)>& starting);

 private:
  std::unique_ptr<Child> Take();

  std::mutex mutex_;
  std::unique_ptr<Child> idle_;
  Clock::time_point idle_since_;
};

// The program that the child runs.
Path WorkerProgram();

// The child's side: `hexbridge-tool worker`.
void ServeCompileRequests();

}  // namespace hb
