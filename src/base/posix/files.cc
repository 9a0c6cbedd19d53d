#include "base/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/system.h"

namespace hb {

void AppendToFile(const Path& path, std::string_view header, std::string_view text) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "ae"), std::fclose);
  const auto put = [&](std::string_view part) {
    return part.empty() || std::fwrite(part.data(), 1, part.size(), file.get()) == part.size();
  };
  if (!file || flock(fileno(file.get()), LOCK_EX) != 0 ||
      (lseek(fileno(file.get()), 0, SEEK_END) == 0 && !put(header)) || !put(text) || std::fflush(file.get()) != 0) {
    Fail("cannot write {}: {}", TextOf(path), std::strerror(errno));
  }
}

// A file that is replaced cannot carry its own lock, so its folder does.
void WhileFileIsLocked(const Path& path, const std::function<void()>& body) {
  // A fork shares the lock, so closing alone might not free it.
  const auto release = [](DIR* held) {
    flock(dirfd(held), LOCK_UN);
    closedir(held);
  };
  const std::unique_ptr<DIR, decltype(release)> folder(opendir(std::filesystem::absolute(path).parent_path().c_str()));
  // Another program may hold a folder's lock for good, so the wait has an end.
  constexpr int kMostTries = 5000, kPauseUs = 2000;
  for (int i = 0; folder && i < kMostTries && flock(dirfd(folder.get()), LOCK_EX | LOCK_NB) != 0; ++i) {
    if (errno != EWOULDBLOCK) break;
    usleep(kPauseUs);
  }
  body();
}

std::function<Blob()> HoldFile(const Path& path) {
  FILE* opened = std::fopen(path.c_str(), "rbe");
  if (!opened) return [path] { return ReadFile(path); };
  return [path, file = std::shared_ptr<FILE>(opened, [](FILE* held) { std::fclose(held); })] {
    struct stat status {};
    const size_t size = fstat(fileno(file.get()), &status) == 0 ? status.st_size : 0;
    auto bytes = Allocate(size);
    if (std::fseek(file.get(), 0, SEEK_SET) != 0 || std::fread(bytes.get(), 1, size, file.get()) != size) {
      Fail("cannot read {} again", TextOf(path));
    }
    return Blob{std::move(bytes), size};
  };
}

Path HomeFolder() { return GetVariable("HOME").value_or(""); }

Path DefaultCacheFolder() {
  if (const auto cache = GetVariable("XDG_CACHE_HOME")) return Path(*cache) / "hexbridge";
  if (const auto home = GetVariable("HOME")) return Path(*home) / ".cache" / "hexbridge";
  return {};
}

void MakePrivateFolder(const Path& path) {
  const Path folder = path.has_filename() ? path : path.parent_path();
  std::error_code ignored;
  std::filesystem::create_directories(folder.parent_path(), ignored);
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) {
    Fail("cannot create {}: {}", TextOf(path), std::strerror(errno));
  }
}

}  // namespace hb
