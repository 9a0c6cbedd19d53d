// An open device: its context, its queues, and the programs that were built for it.
#pragma once

#include <mutex>
#include <unordered_map>

#include "backends/opencl/device_list.h"
#include "backends/opencl/program.h"

namespace hb::opencl {

class ClDevice {
 public:
  // All who open one device share it, and so its programs.
  static std::shared_ptr<ClDevice> Open(const DeviceInfo& info);
  explicit ClDevice(const DeviceInfo& info);

  // `contents` may be null. With them the buffer is read-only.
  ClOwned<cl_mem> NewBuffer(size_t bytes, const void* contents) const;
  // Builds it, or finds it in memory or in `cache_folder`, which may be empty. It lasts as long as the device.
  const ClProgram& ProgramFor(const ProgramSource& source, const Path& cache_folder);

  // In order. A run holds `running` from its first command until all are done, so runs can share kernels and memory.
  cl_command_queue queue(bool timed) const { return (timed ? timed_queue_ : queue_).get(); }
  std::mutex running;

 private:
  DeviceInfo info_;
  ClOwned<cl_context> context_;
  ClOwned<cl_command_queue> queue_, timed_queue_;
  std::mutex building_;
  std::unordered_map<std::string, ClProgram> programs_;
};

}  // namespace hb::opencl
