// The process and the machine around it.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

namespace hb {

// Null if it is unset or empty.
std::optional<std::string> GetVariable(const char* name);
void SetVariable(const char* name, const std::string& value);

// Whether a Qualcomm NPU is present. It loads no QNN library.
bool HasNpu();
// Whether this is x64 code, emulated on an Arm PC.
bool IsX64OnArm();

// Discards what `body` prints to standard output. Other threads' output is lost meanwhile, so keep it short.
void WithoutStandardOutput(const std::function<void()>& body);

// The count of threads that are stuck inside a foreign library. While it is above zero, a normal exit of the process
// skips the exit handlers registered before the first call, which would wait for those threads or pull their data away.
std::atomic<int>& StuckThreads();

}  // namespace hb
