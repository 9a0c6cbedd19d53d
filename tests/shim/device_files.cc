// Makes a listing of /dev show the folder FAKE_DEV, so that a process finds an NPU. A file there that has no
// permissions is denied even to root.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <string_view>

namespace {

template <class Function>
Function* Next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

const char* Listed(const char* path) {
  const char* fake = std::getenv("FAKE_DEV");
  return fake && std::string_view(path) == "/dev" ? fake : path;
}

}  // namespace

#pragma GCC visibility push(default)

// The system's headers declare these three with attributes and wrappers of their own, so only the symbols are named so.
extern "C" DIR* FakeOpenDir(const char* path) __asm__("opendir");
extern "C" int FakeOpenAt(int folder, const char* path, int flags, mode_t mode) __asm__("openat");
extern "C" int FakeAccess(const char* path, int mode) __asm__("access");

DIR* FakeOpenDir(const char* path) { return Next<DIR*(const char*)>("opendir")(Listed(path)); }

int FakeOpenAt(int folder, const char* path, int flags, mode_t mode) {
  return Next<int(int, const char*, int, ...)>("openat")(folder, Listed(path), flags, mode);
}

int FakeAccess(const char* path, int mode) {
  if (!std::string_view(path).starts_with("/dev/fastrpc")) return Next<int(const char*, int)>("access")(path, mode);
  struct stat status {};
  const std::string fake = std::string(Listed("/dev")) + (path + std::string_view("/dev").size());
  return stat(fake.c_str(), &status) == 0 && (status.st_mode & S_IRUSR) ? 0 : -1;
}
