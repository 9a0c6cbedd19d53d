// A fake of the driver's allocator of memory that the NPU can map. The shim maps that memory by its descriptor.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <map>
#include <mutex>

namespace {

std::mutex mutex;
std::map<void*, std::pair<int, int>> allocations;  // descriptor and size

}  // namespace

#pragma GCC visibility push(default)

extern "C" void* rpcmem_alloc(int, uint32_t, int size) {
  const int descriptor = memfd_create("rpcmem", MFD_CLOEXEC);
  if (ftruncate(descriptor, size) != 0) return nullptr;
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  const std::lock_guard lock(mutex);
  allocations[data] = {descriptor, size};
  return data;
}

extern "C" void rpcmem_free(void* data) {
  const std::lock_guard lock(mutex);
  const auto [descriptor, size] = allocations.extract(data).mapped();
  munmap(data, size);
  close(descriptor);
}

extern "C" int rpcmem_to_fd(void* data) {
  const std::lock_guard lock(mutex);
  return allocations.at(data).first;
}
