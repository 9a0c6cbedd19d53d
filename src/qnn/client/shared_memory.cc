#include "qnn/client/shared_memory.h"

#include <climits>

#include "base/library.h"
#include "base/system.h"
#include "qnn/abi/htp.h"
#include "qnn/client/locate.h"
#include "qnn/client/status.h"

namespace hb::qnn {
namespace {

struct FastRpc {
  void* (*allocate)(int heap, uint32_t flags, int size) = nullptr;
  void (*free)(void* data) = nullptr;
  int (*descriptor)(void* data) = nullptr;
  std::string problem;
};

const FastRpc& Rpc() {
  static const FastRpc rpc = [] {
    FastRpc found;
    try {
      const Path nearby = FindLibrary("libcdsprpc");
      const Library library(nearby.has_parent_path() ? nearby : FastRpcLibrary());
      found.allocate = library.Find<decltype(found.allocate)>("rpcmem_alloc");
      found.free = library.Find<decltype(found.free)>("rpcmem_free");
      found.descriptor = library.Find<decltype(found.descriptor)>("rpcmem_to_fd");
      if (!found.allocate || !found.free || !found.descriptor) Fail("it lacks the rpcmem functions");
    } catch (const Error& error) {
      found.problem = fmt::format("libcdsprpc, which comes with the NPU's driver, cannot be used: {}", error.what());
    }
    return found;
  }();
  return rpc;
}

struct Registration {
  const Backend* backend;
  abi::Handle context;
  uint64_t offset;
  abi::DataType type;
  std::vector<uint32_t> dims;
  abi::Handle memory;
};

struct Allocation {
  size_t size;
  std::vector<Registration> registrations;
};

std::mutex mutex;
std::map<uintptr_t, Allocation> allocations;  // by address

bool Deregister(const Registration& registration) {
  registration.backend->call.memory_deregister(&registration.memory, 1);
  return true;
}

}  // namespace

const std::string& WhyNoSharedMemory() { return Rpc().problem; }

void* AllocateShared(size_t size) {
  constexpr int kSystemHeap = 25;
  constexpr uint32_t kCached = 1;
  if (!Rpc().problem.empty() || size > INT_MAX) return nullptr;
  void* data = Rpc().allocate(kSystemHeap, kCached, static_cast<int>(std::max<size_t>(size, 1)));
  const std::lock_guard lock(mutex);
  if (data) allocations[reinterpret_cast<uintptr_t>(data)] = {size};
  return data;
}

void FreeShared(void* data) {
  const std::lock_guard lock(mutex);
  const auto allocation = allocations.extract(reinterpret_cast<uintptr_t>(data));
  if (!allocation) return;
  for (const Registration& registration : allocation.mapped().registrations) Deregister(registration);
  Rpc().free(data);
}

void RegisterIfShared(const Backend& backend, abi::Handle context, abi::Tensor& tensor) {
  const std::lock_guard lock(mutex);
  const auto address = reinterpret_cast<uintptr_t>(tensor.data);
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return;
  auto& [start, allocation] = *std::prev(after);
  if (address + tensor.size > start + allocation.size) return;
  Registration wanted{&backend, context, address - start, tensor.type, {tensor.dims, tensor.dims + tensor.rank}};
  for (const Registration& known : allocation.registrations) {
    if (known.context != context || known.offset != wanted.offset) continue;
    // HTP takes one registration for each offset, so a tensor of another type or shape at that offset is copied.
    if (known.type != wanted.type || known.dims != wanted.dims) return;
    wanted.memory = known.memory;
  }
  if (!wanted.memory) {
    const abi::HtpSharedBuffer buffer{.size = allocation.size,
                                      .descriptor = Rpc().descriptor(reinterpret_cast<void*>(start)),
                                      .offset = wanted.offset};
    const abi::MemoryDescriptor descriptor{tensor.rank, tensor.dims, nullptr, tensor.type, 2, &buffer};
    Check(backend.call.memory_register(context, &descriptor, 1, &wanted.memory), "Registering shared memory");
    allocation.registrations.push_back(wanted);
  }
  tensor.memory = abi::Memory::kRegistered;
  tensor.data = wanted.memory;
}

void DeregisterSharedMemory(abi::Handle context) {
  const std::lock_guard lock(mutex);
  for (auto& [start, allocation] : allocations) {
    std::erase_if(allocation.registrations, [&](auto& known) { return known.context == context && Deregister(known); });
  }
}

}  // namespace hb::qnn
