#include "base/files.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <random>

#include "base/error.h"
#include "base/pages.h"
#include "base/paths.h"

namespace hb {

Blob ReadFile(const Path& path) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) Fail("cannot read {}: {}", TextOf(path), error.message());
  auto bytes = AllocatePages(size);
  if (!std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(bytes.get()), size)) {
    Fail("cannot read {}: {}", TextOf(path), std::strerror(errno));
  }
  return {std::move(bytes), size};
}

void WriteFileAtomically(const Path& path, std::string_view bytes) {
  ExpectRegularOrAbsent(path);
  const Path partial = path.parent_path() / fmt::format("hexbridge-{:08x}{}", std::random_device()(), kPartialSuffix);
  std::ofstream file(partial, std::ios::binary);
  // The new file takes the permissions of the one that it replaces, so that a private file stays private.
  std::error_code absent;
  if (const auto old = std::filesystem::status(path, absent); file && !absent) {
    std::filesystem::permissions(partial, old.permissions() | std::filesystem::perms::owner_write, absent);
  }
  if (file) errno = 0;
  file.write(bytes.data(), bytes.size());
  file.close();
  std::error_code error(file ? 0 : errno ? errno : EIO, std::generic_category()), ignored;
  if (!error) std::filesystem::rename(partial, path, error);
  if (!error) return;
  std::filesystem::remove(partial, ignored);
  Fail("cannot write {}: {}", TextOf(path), error.message());
}

}  // namespace hb
