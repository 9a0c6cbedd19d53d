#pragma once

#include "backends/common/engine.h"
#include "backends/opencl/device_list.h"

namespace hb::opencl {

// As backend::MakeEngine, on a device whose limits and tuning the caller may have changed.
std::unique_ptr<backend::Engine> MakeEngineOn(const DeviceInfo& info, const abi::BackendSettings& settings);

}  // namespace hb::opencl
