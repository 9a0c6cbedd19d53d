// Turns a schedule into a plan that can run, by giving its buffers their memory on the device.
#pragma once

#include "backends/common/engine.h"
#include "backends/opencl/schedule.h"

namespace hb::opencl {

// The device memory for everything but constants. Runs take turns, so all plans of an engine share one workspace, and a
// new shape rarely allocates. ClDevice::running guards it.
struct Workspace {
  struct Bank {
    ClOwned<cl_mem> memory;
    size_t bytes = 0;
  };
  std::vector<Bank> banks;  // more than one only where the device limits the size of a buffer
  ClOwned<cl_mem> status;
};

// `names` holds the names of the nodes that the steps' origins refer to, and may be null. Throws Unsupported if the
// graph needs more memory than the device has.
std::unique_ptr<backend::Plan> MakePlan(Schedule schedule, const ClTarget& target, std::shared_ptr<Workspace> workspace,
                                        std::shared_ptr<const std::vector<std::string>> names);

}  // namespace hb::opencl
