#include "base/files.h"

#include <fcntl.h>
#include <io.h>
#include <sys/stat.h>

#include <random>

#include "base/error.h"
#include "base/system.h"
#include "base/windows/win32.h"

namespace hb {

void AppendToFile(const Path& path, std::string_view header, std::string_view text) {
  constexpr DWORD kShared = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  const Handle file = Own(CreateFileW(path.c_str(), GENERIC_WRITE, kShared, nullptr, OPEN_ALWAYS, 0, nullptr));
  const auto put = [&](std::string_view part) {
    DWORD written = 0;
    return part.empty() || WriteFile(file.get(), part.data(), static_cast<DWORD>(part.size()), &written, nullptr);
  };
  // On Windows a lock blocks readers too, so we lock a byte far beyond the end of any file.
  OVERLAPPED far_byte{};
  far_byte.OffsetHigh = MAXLONG;
  LARGE_INTEGER size{};
  if (!file || !LockFileEx(file.get(), LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &far_byte) ||
      !SetFilePointerEx(file.get(), {}, &size, FILE_END) || (size.QuadPart == 0 && !put(header)) || !put(text)) {
    const std::string reason = SystemMessage();
    Fail("cannot write {}: {}", TextOf(path), reason);
  }
  // Closing would free the lock too, but only when Windows gets round to it.
  UnlockFileEx(file.get(), 0, 1, 0, &far_byte);
}

void WhileFileIsLocked(const Path& path, const std::function<void()>& body) {
  // One file has many spellings, so the lock goes by its name alone.
  const size_t key = std::hash<std::string>()(Lowercase(TextOf(path.filename())));
  const Handle mutex = Own(CreateMutexA(nullptr, FALSE, fmt::format("Local\\hexbridge-file-{:x}", key).c_str()));
  constexpr DWORD kMostMilliseconds = 10000;
  const DWORD outcome = mutex ? WaitForSingleObject(mutex.get(), kMostMilliseconds) : WAIT_FAILED;
  const auto release = [](HANDLE held) { ReleaseMutex(held); };
  const bool is_held = outcome == WAIT_OBJECT_0 || outcome == WAIT_ABANDONED;
  const std::unique_ptr<void, decltype(release)> lock(is_held ? mutex.get() : nullptr);
  body();
}

// A file that is open cannot be replaced on Windows, so it is not kept open.
std::function<Blob()> HoldFile(const Path& path) {
  return [file = std::filesystem::absolute(path)] { return ReadFile(file); };
}

Path HomeFolder() { return PathOf(GetVariable("USERPROFILE").value_or("")); }

Path DefaultCacheFolder() {
  const auto data = GetVariable("LOCALAPPDATA");
  return data ? PathOf(*data) / "hexbridge" / "cache" : Path();
}

// The folder takes its parent's access list, which under %LOCALAPPDATA% admits the user alone.
void MakePrivateFolder(const Path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) Fail("cannot create {}: {}", TextOf(path), error.message());
}

}  // namespace hb
