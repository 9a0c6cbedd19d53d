// A schedule with its memory laid out, and the running of it.
#pragma once

#include "backends/common/engine.h"
#include "backends/opencl/schedule.h"

namespace hb::opencl {

// The memory for everything but constants. Runs take turns, so all the plans of an engine can use the same, and a new
// shape rarely allocates. Guarded by Device::running.
struct Workspace {
  struct Bank {
    ClOwned<cl_mem> memory;
    size_t bytes = 0;
  };
  std::vector<Bank> banks;  // more than one only where the device limits the size of a buffer
  ClOwned<cl_mem> status;
};

// `names` are those of the steps' origins, and may be null.
std::unique_ptr<backend::Plan> MakePlan(Schedule schedule, const ClTarget& target, std::shared_ptr<Workspace> workspace,
                                        std::shared_ptr<const std::vector<std::string>> names);

}  // namespace hb::opencl
