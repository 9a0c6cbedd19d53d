// Ending a run that does not return.
#pragma once

#include "base/error.h"
#include "runtime/loaded_stage.h"

namespace hb {

struct TimedOut : Error {
  using Error::Error;
};

// Executes the stage on `tensors`: its inputs, then its outputs. With a `timeout_s` above 0 it throws TimedOut after
// about that long. QNN's signal ends the run where the backend has one; otherwise the run is left behind on a thread
// with its own copy of the tensors, and the stage is marked as stuck.
qnn::Events ExecuteWithin(const std::shared_ptr<LoadedStage>& stage, std::vector<abi::Tensor>& tensors,
                          const abi::ThreadPool* pool, qnn::Profiling profiling, double timeout_s);

}  // namespace hb
