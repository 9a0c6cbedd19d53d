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
  BackendError(const std::string& what_failed, std::string_view advice, uint32_t status)
      : Error(fmt::format("{} {}", what_failed, advice)), cause(what_failed), code(status) {}

  // Whether the backend ran out of memory or of another resource.
  bool is_exhaustion() const;
  // Whether the machine's state is at fault, so that the same call may succeed later.
  bool is_passing() const;

  std::string cause;  // the text without its advice
  uint32_t code;
};

// The number of sessions in this process. The errors that leaked sessions can cause quote it.
inline std::atomic<int> live_sessions;

// Set in the doctor's process, whose errors must not advise running the doctor.
inline std::atomic<bool> is_in_doctor;

// The callback for every backend's log. It keeps a few of the lines that each thread caused, for error messages.
void KeepLogLine(const char* format, abi::LogLevel level, uint64_t timestamp, va_list arguments);
// This thread's lines since they were last taken.
const std::vector<std::string>& LogLines();
std::vector<std::string> TakeLogLines();

// Throws BackendError unless `status` is success: "<step> failed with QNN error <code>", its meaning, the backend's
// last lines and what to try.
void Check(abi::Status status, std::string_view step);

// A failed call's reason, in the backend's own words.
std::string RefusalReason(abi::Status status);

}  // namespace hb::qnn
