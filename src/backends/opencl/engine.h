// The OpenCL backend's Engine. It compiles a graph by Prepare (prepare.h), MakeSchedule (schedule.h) and MakePlan
// (plan.h).
#pragma once

#include "backends/common/engine.h"
#include "backends/opencl/device_list.h"

namespace hb::opencl {

// As backend::MakeEngine, on a device that the caller chooses. Tests use it to change the device's limits and tuning.
std::unique_ptr<backend::Engine> MakeEngineOn(const DeviceInfo& info, const abi::BackendSettings& settings);

}  // namespace hb::opencl
