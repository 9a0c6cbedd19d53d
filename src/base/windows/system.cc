#include "base/system.h"

#include <fcntl.h>
#include <io.h>

#include <cstdio>
#include <cstdlib>

#include "base/windows/win32.h"
// After windows.h, on which it depends.
#include <shellapi.h>

namespace hb {
namespace {

// A text value under HKEY_LOCAL_MACHINE, with its variables expanded. Empty if there is none.
std::string MachineSetting(const std::wstring& key, const wchar_t* name) {
  wchar_t value[1024] = {};
  DWORD size = sizeof value;
  const LSTATUS status = RegGetValueW(HKEY_LOCAL_MACHINE, key.c_str(), name, RRF_RT_REG_SZ, nullptr, value, &size);
  return status == ERROR_SUCCESS ? Narrow(value) : "";
}

// The folder of the NPU's driver, in the driver store. The second service is that of chips before the X Elite.
Path NpuDriverFolder() {
  for (const std::wstring service : {L"qcnspmcdm", L"qcadsprpc"}) {
    std::string image = MachineSetting(LR"(SYSTEM\CurrentControlSet\Services\)" + service, L"ImagePath");
    constexpr std::string_view kRoot = R"(\systemroot\)";
    if (Lowercase(image).starts_with(kRoot)) image.erase(0, kRoot.size());
    if (!image.empty()) return (PathOf(GetVariable("SystemRoot").value_or("")) / PathOf(image)).parent_path();
  }
  return {};
}

}  // namespace

std::optional<std::string> GetVariable(const char* name) {
  const std::wstring wide_name = Widen(name);
  std::wstring value(GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0), L'\0');
  const DWORD length = GetEnvironmentVariableW(wide_name.c_str(), value.data(), static_cast<DWORD>(value.size()));
  if (length == 0 || length >= value.size()) return std::nullopt;
  return Narrow({value.data(), length});
}

// This goes through the C runtime, which sets both the process's variable and the copy that getenv reads.
void SetVariable(const char* name, const std::string& value) { _wputenv_s(Widen(name).c_str(), Widen(value).c_str()); }

std::vector<std::string> ProgramArguments(int /*count*/, char** /*arguments*/) {
  int count = 0;
  const std::unique_ptr<wchar_t*[], decltype(&LocalFree)> wide(CommandLineToArgvW(GetCommandLineW(), &count),
                                                               LocalFree);
  std::vector<std::string> arguments;
  for (int i = 1; i < count; ++i) arguments.push_back(Narrow(wide[i]));
  return arguments;
}

int64_t ProcessId() { return GetCurrentProcessId(); }

bool IsProcessAlive(int64_t id) {
  const Handle process = Own(OpenProcess(SYNCHRONIZE, FALSE, static_cast<DWORD>(id)));
  return process && WaitForSingleObject(process.get(), 0) == WAIT_TIMEOUT;
}

bool HasNpu() {
  static const bool is_present = !NpuDriverFolder().empty();
  return is_present;
}

Path FastRpcLibrary() { return NpuDriverFolder() / "libcdsprpc.dll"; }

bool IsX64OnArm() {
#if defined(__x86_64__) || defined(_M_X64)
  USHORT emulated = 0, native = 0;
  return IsWow64Process2(GetCurrentProcess(), &emulated, &native) && native == IMAGE_FILE_MACHINE_ARM64;
#else
  return false;
#endif
}

void WithoutStandardOutput(const std::function<void()>& body) {
  std::fflush(stdout);
  // A program with no console has no descriptor here, and the C runtime aborts on a bad one.
  const int output = _fileno(stdout);
  int saved = output < 0 ? -1 : _dup(output);
  if (saved < 0) return body();
  const auto put_back = [output](const int* descriptor) {
    std::fflush(stdout);
    _dup2(*descriptor, output);
    _close(*descriptor);
  };
  const std::unique_ptr<int, decltype(put_back)> restore(&saved, put_back);
  if (const int sink = _open("NUL", _O_WRONLY | _O_NOINHERIT); sink >= 0) {
    _dup2(sink, output);
    _close(sink);
  }
  body();
}

// In a DLL, atexit's handlers run only as it unloads, after those of the DLLs that it has loaded. _crt_atexit adds to
// the list of the process itself.
extern "C" int _crt_atexit(void (*)());
void CallBeforeLibrariesUnload(void (*function)()) { _crt_atexit(function); }

// Windows has no forks, and ends every other thread before it runs the libraries' exit handlers, so there is nothing to
// skip.
void CallInEachFork(void (*)()) {}
void SkipInheritedExitHandlers() {}

std::atomic<int>& StuckThreads() {
  static std::atomic<int> count;
  return count;
}

}  // namespace hb
