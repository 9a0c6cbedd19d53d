#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "base/spill_file.h"

namespace hb {
namespace {

// Repeats `transfer` while a signal interrupts it. Returns the number of bytes, or 0 on failure.
size_t UnlessInterrupted(auto transfer) {
  ssize_t moved = 0;
  while ((moved = transfer()) < 0 && errno == EINTR) {
  }
  return moved < 0 ? 0 : moved;
}

}  // namespace

std::shared_ptr<TemporaryFile> TemporaryFile::Open() {
  std::error_code error;
  std::string name = std::filesystem::temp_directory_path(error) / "hexbridge-XXXXXX";
  const int descriptor = error ? -1 : mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  unlink(name.c_str());
  return std::make_shared<TemporaryFile>(descriptor);
}

TemporaryFile::~TemporaryFile() { close(static_cast<int>(handle_)); }

size_t TemporaryFile::WriteSome(uint64_t offset, const void* data, size_t size) const {
  return UnlessInterrupted([&] { return pwrite(static_cast<int>(handle_), data, size, static_cast<off_t>(offset)); });
}

size_t TemporaryFile::ReadSome(uint64_t offset, void* data, size_t size) const {
  return UnlessInterrupted([&] { return pread(static_cast<int>(handle_), data, size, static_cast<off_t>(offset)); });
}

std::shared_ptr<const std::byte> TemporaryFile::Map(uint64_t offset, size_t size) const {
  void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, static_cast<int>(handle_), static_cast<off_t>(offset));
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<const std::byte*>(start), [start, size](const std::byte*) { munmap(start, size); }};
}

}  // namespace hb
