// Keeps bytes that are seldom read out of memory, in a nameless temporary file.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "base/blob.h"

namespace hb {

// A file that has no name, and is deleted when it is closed. Forks of a process would share a file position and move it
// under each other, so every read and write gives its own offset.
class TemporaryFile {
 public:
  // Creates an empty file in the system's temporary folder. Null if that fails.
  static std::shared_ptr<TemporaryFile> Open();
  explicit TemporaryFile(intptr_t handle) : handle_(handle) {}
  TemporaryFile(const TemporaryFile&) = delete;
  ~TemporaryFile();

  // These return how many bytes they transferred, which is 0 on failure. Any number of threads may call them.
  size_t WriteSome(uint64_t offset, const void* data, size_t size) const;
  size_t ReadSome(uint64_t offset, void* data, size_t size) const;
  // Maps bytes that have been written, for reading. `offset` must be a multiple of kMapUnit. Null if that fails.
  std::shared_ptr<const std::byte> Map(uint64_t offset, size_t size) const;
  static constexpr uint64_t kMapUnit = 64 << 10;  // Windows' unit, and a multiple of every size of page

 private:
  intptr_t handle_;
};

class SpillFile {
 public:
  static constexpr uint64_t kWorthAFile = 4 << 20;

  // Stores a copy of `bytes`, and returns a function that reads it back. That function works on any thread and in any
  // fork, and may outlive this object. The first few megabytes stay in memory, and so does whatever cannot be written
  // to the file.
  std::function<Blob()> Store(std::string_view bytes);

 private:
  std::shared_ptr<TemporaryFile> file_;
  uint64_t in_memory_ = 0, in_file_ = 0;
};

}  // namespace hb
