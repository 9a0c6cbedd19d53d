// Files. Failures throw Error with the path and the system's reason.
#pragma once

#include <cstdio>
#include <functional>
#include <mutex>

#include "base/blob.h"
#include "base/text.h"

namespace hb {

Blob ReadFile(const Path& path);
// Readers see the old file or the whole new one. A writer that is killed leaves a file that ends in kPartialSuffix.
// Only a regular file is replaced, never a link, a pipe or a device.
void WriteFileAtomically(const Path& path, std::string_view bytes);
inline constexpr std::string_view kPartialSuffix = ".partial";

// Appends under a lock that other processes respect. `header` comes first if the file is empty.
void AppendToFile(const Path& path, std::string_view header, std::string_view text);

// Empty if the environment names none.
Path HomeFolder();
// This user's cache folder for Hexbridge; empty if the platform names none.
Path DefaultCacheFolder();
// With its parents. If it is new, only its owner may enter it.
void MakePrivateFolder(const Path& path);

// Parks bytes that are seldom read in a nameless temporary file, or in memory when they are few or no file takes them.
class Parking : public std::enable_shared_from_this<Parking> {
 public:
  // The result reads them back, on any thread, and keeps the file alive.
  std::function<Blob()> Park(std::string_view bytes);

 private:
  std::mutex mutex_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_{nullptr, std::fclose};
  uint64_t in_memory_ = 0, in_file_ = 0;
};

// What Parking needs of the system. The file is null on failure, and is deleted when closed.
FILE* OpenTemporaryFile();
bool SeekFile(FILE* file, uint64_t offset);

}  // namespace hb
