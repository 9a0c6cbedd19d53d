// Memory that both the CPU and the NPU map, from the device's FastRPC library.
#pragma once

#include "qnn/client/backend.h"

namespace hb::qnn {

// Why shared memory is unavailable on this machine; empty if it is available.
const std::string& WhyNoSharedMemory();

// Allocates shared memory, aligned to a page. Null on failure.
void* AllocateShared(size_t size);
void FreeShared(void* data);

// If the tensor's data lies in shared memory, replaces its pointer with a handle that is registered with `context`.
void RegisterIfShared(const Backend& backend, abi::Handle context, abi::Tensor& tensor);
// Drops every registration with `context`. Call it before the context is freed.
void DeregisterSharedMemory(abi::Handle context);

}  // namespace hb::qnn
