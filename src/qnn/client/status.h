// Turning QNN's error codes, and the log lines that explain them, into messages for the user.
#pragma once

#include <atomic>
#include <cstdarg>
#include <string>
#include <vector>

#include "base/error.h"
#include "qnn/abi/types.h"

namespace hb::qnn {

// A call into the backend that failed, with QNN's error code.
struct BackendError : Error {
  BackendError(const std::string& text, uint32_t status) : Error(text), code(status) {}
  uint32_t code;
};

// The number of sessions in this process. The errors that leaked sessions can cause quote it.
inline std::atomic<int> live_sessions;

// The callback for every backend's log. It keeps a few of the lines that each thread caused, for error messages.
void KeepLogLine(const char* format, abi::LogLevel level, uint64_t timestamp, va_list arguments);
// This thread's lines since they were last taken.
std::vector<std::string> TakeLogLines();

// Throws BackendError unless `status` is success: "<step> failed with QNN error <code>", its meaning, the backend's
// last lines and what to try.
void Check(abi::Status status, std::string_view step);

// A failed call's reason, in the backend's own words.
std::string RefusalReason(abi::Status status);

}  // namespace hb::qnn
