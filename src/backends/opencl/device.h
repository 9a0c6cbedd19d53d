// An open device: its context, its queues, and the programs that were built for it.
#pragma once

#include <mutex>
#include <unordered_map>

#include "backends/opencl/device_list.h"
#include "backends/opencl/program.h"

namespace hb::opencl {

class ClDevice {
 public:
  // Returns the device, and opens it if nobody holds it open. All engines on one device share it, and so its programs.
  static std::shared_ptr<ClDevice> Open(const DeviceInfo& info);
  explicit ClDevice(const DeviceInfo& info);

  // Allocates device memory. If `contents` is not null, the buffer is a read-only copy of it.
  ClOwned<cl_mem> NewBuffer(size_t bytes, const void* contents) const;
  // Finds the program in memory or in `cache_folder`, or else builds it. An empty `cache_folder` means no cache on
  // disk. The program lasts as long as the device.
  const ClProgram& ProgramFor(const ProgramSource& source, const Path& cache_folder);

  // Both queues run their commands in order, and the timed one records events for a profile. Runs share kernel objects
  // and memory, so each must hold `running` from its first command until all are done.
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
