// The process and the machine around it.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "base/text.h"

namespace hb {

// Null if it is unset or empty.
std::optional<std::string> GetVariable(const char* name);
void SetVariable(const char* name, const std::string& value);
// Those of `main` after the program's name. On Windows only this gives them as UTF-8.
std::vector<std::string> ProgramArguments(int count, char** arguments);

// Whether a Qualcomm NPU is present. It loads no QNN library.
bool HasNpu();
// The library of the NPU's driver that allocates shared memory: a path, or a name for the system to search for.
Path FastRpcLibrary();
// Whether this is x64 code, emulated on an Arm PC.
bool IsX64OnArm();

// Discards what `body` prints to standard output. Other threads' output is lost meanwhile, so keep it short.
void WithoutStandardOutput(const std::function<void()>& body);

// Has `function` called in the new process after each fork(). Windows has no forks.
void CallInEachFork(void (*function)());

// From now on, a normal exit of a fork of this process skips the exit handlers that were registered before the fork.
void SkipInheritedExitHandlers();

// The count of threads that are stuck inside a foreign library. While it is above zero, a normal exit of the process
// skips the exit handlers registered before the first call, which would wait for those threads or pull their data away.
std::atomic<int>& StuckThreads();

}  // namespace hb
