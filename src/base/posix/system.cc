#include "base/system.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <memory>
#ifdef __ANDROID__
#include <sys/system_properties.h>
#endif

namespace hb {

std::optional<std::string> GetVariable(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? std::optional<std::string>(value) : std::nullopt;
}

void SetVariable(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

std::vector<std::string> ProgramArguments(int count, char** arguments) { return {arguments + 1, arguments + count}; }

int64_t ProcessId() { return getpid(); }

bool IsProcessAlive(int64_t id) {
  return id > 0 && id <= INT32_MAX && (kill(static_cast<pid_t>(id), 0) == 0 || errno == EPERM);
}

bool HasNpu() {
#ifdef __ANDROID__
  // Apps may not list /dev.
  char maker[PROP_VALUE_MAX] = {};
  __system_property_get("ro.soc.manufacturer", maker);
  return Lowercase(maker) == "qti" || Lowercase(maker) == "qualcomm";
#else
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/dev", unreadable)) {
    if (entry.path().filename().native().starts_with("fastrpc-cdsp")) return true;
  }
  return false;
#endif
}

Path FastRpcLibrary() { return "libcdsprpc.so"; }

bool IsX64OnArm() { return false; }

void WithoutStandardOutput(const std::function<void()>& body) {
  std::fflush(stdout);
  int saved = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
  if (saved < 0) return body();
  const auto put_back = [](const int* descriptor) {
    std::fflush(stdout);
    dup2(*descriptor, STDOUT_FILENO);
    close(*descriptor);
  };
  const std::unique_ptr<int, decltype(put_back)> restore(&saved, put_back);
  const int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
  dup2(sink, STDOUT_FILENO);
  close(sink);
  body();
}

void CallBeforeLibrariesUnload(void (*function)()) { std::atexit(function); }

void CallInEachFork(void (*function)()) { pthread_atfork(nullptr, nullptr, function); }

// Registers an exit handler that ends the process at once if `condition` holds, so that earlier handlers never run. It
// needs the exit status, which only on_exit provides. Android lacks on_exit, but never runs an app's exit handlers.
static void SkipEarlierExitHandlersIf([[maybe_unused]] bool (*condition)()) {
#ifdef __GLIBC__
  const auto handler = [](int status, void* skips) {
    if (!reinterpret_cast<bool (*)()>(skips)()) return;
    std::fflush(nullptr);
    _exit(status);
  };
  on_exit(handler, reinterpret_cast<void*>(condition));
#endif
}

void SkipInheritedExitHandlers() {
  CallInEachFork([] { SkipEarlierExitHandlersIf([] { return true; }); });
}

std::atomic<int>& StuckThreads() {
  static std::atomic<int> count;
  [[maybe_unused]] static const bool is_registered = (SkipEarlierExitHandlersIf([] { return count > 0; }), true);
  return count;
}

}  // namespace hb
