#include "backends/opencl/device.h"

#include "base/error.h"

namespace hb::opencl {

std::shared_ptr<ClDevice> ClDevice::Open(const DeviceInfo& info) {
  // The driver may be gone by the time that static objects are destroyed. So this map holds only weak pointers, and has
  // nothing to release at exit.
  static std::mutex mutex;
  static std::unordered_map<cl_device_id, std::weak_ptr<ClDevice>> open;
  const std::lock_guard lock(mutex);
  std::shared_ptr<ClDevice> device = open[info.id].lock();
  if (!device) open[info.id] = device = std::make_shared<ClDevice>(info);
  return device;
}

ClDevice::ClDevice(const DeviceInfo& info) : info_(info) {
  const auto platform = Query<cl_platform_id>(Cl().GetDeviceInfo, info.id, CL_DEVICE_PLATFORM);
  const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(platform),
                                              0};
  const std::string action = "open " + info.name;
  context_ = Create(action, Cl().CreateContext, &properties[0], 1, &info.id, nullptr, nullptr);
  queue_ = Create(action, Cl().CreateCommandQueue, context_.get(), info.id, 0);
  timed_queue_ = Create(action, Cl().CreateCommandQueue, context_.get(), info.id, CL_QUEUE_PROFILING_ENABLE);
}

ClOwned<cl_mem> ClDevice::NewBuffer(size_t bytes, const void* contents) const {
  const cl_mem_flags flags = contents ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE;
  return Create(fmt::format("allocate {} bytes", bytes), Cl().CreateBuffer, context_.get(), flags, bytes,
                const_cast<void*>(contents));
}

const ClProgram& ClDevice::ProgramFor(const ProgramSource& source, const Path& cache_folder) {
  const std::lock_guard lock(building_);
  std::string key =
      fmt::format("{} {} {}\n{}", source.family, source.width, source.cooperating_items, source.definitions);
  auto found = programs_.find(key);
  if (found == programs_.end()) {
    found = programs_.emplace(std::move(key), BuildProgram(context_.get(), info_, source, cache_folder)).first;
  }
  return found->second;
}

}  // namespace hb::opencl
