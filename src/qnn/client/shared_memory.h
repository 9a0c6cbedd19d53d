// Memory that both the CPU and the NPU map, from the device's FastRPC library.
#pragma once

#include "qnn/client/backend.h"

namespace hb::qnn {

// Why there is no such memory here; empty if there is.
const std::string& WhyNoSharedMemory();

// Null on failure. It is aligned to a page.
void* AllocateShared(size_t size);
void FreeShared(void* data);

// If the tensor's data lies in shared memory, replaces its pointer with a handle that is registered with `context`.
void RegisterIfShared(const Backend& backend, abi::Handle context, abi::Tensor& tensor);
// Before the context is freed.
void DeregisterSharedMemory(abi::Handle context);

}  // namespace hb::qnn
