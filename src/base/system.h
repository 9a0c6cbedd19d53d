// What we need from the operating system about this process and machine: the environment, the presence of an NPU,
// standard output, and what happens at a fork or an exit.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "base/text.h"

namespace hb {

// The value of an environment variable; null if it is unset or empty.
std::optional<std::string> GetVariable(const char* name);
void SetVariable(const char* name, const std::string& value);
// The arguments of `main` that follow the program's name. On Windows, only this function gives them as UTF-8.
std::vector<std::string> ProgramArguments(int count, char** arguments);

int64_t ProcessId();
bool IsProcessAlive(int64_t id);

// Whether a Qualcomm NPU is present. It loads no QNN library.
bool HasNpu();
// The library of the NPU's driver that allocates shared memory: a path, or a name for the system to search for.
Path FastRpcLibrary();
// Whether this is x64 code, emulated on an Arm PC.
bool IsX64OnArm();

// Discards what `body` prints to standard output. Other threads' output is lost meanwhile, so keep it short.
void WithoutStandardOutput(const std::function<void()>& body);

// Has `function` called at a normal exit, while the libraries that are loaded by now are still whole. On Windows, a
// host with a C runtime of its own, such as .NET, never calls it.
void CallBeforeLibrariesUnload(void (*function)());

// Has `function` called in the new process after each fork(). Windows has no forks.
void CallInEachFork(void (*function)());

// From now on, a normal exit of a fork of this process skips the exit handlers that were registered before the fork.
void SkipInheritedExitHandlers();

// The number of threads that are stuck inside a foreign library. That library's exit handlers would wait for them, or
// free the data under them. So while the number is above zero, a normal exit skips the handlers that were registered
// before the first call of this function.
std::atomic<int>& StuckThreads();

}  // namespace hb
