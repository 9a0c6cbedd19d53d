// The logger that all parts write to. Inside ONNX Runtime, it forwards to the session's log.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <string>

namespace hb {

// ONNX Runtime shows warnings by default, and the rest on request.
enum class Severity { kVerbose, kInfo, kWarning };

// Formats messages and passes them to `write`, which by default discards them.
struct Logger {
  std::function<void(Severity, const std::string&)> write = [](Severity, const std::string&) {};

  template <class... Args>
  void Warn(fmt::format_string<Args...> text, Args&&... args) const {
    write(Severity::kWarning, fmt::format(text, std::forward<Args>(args)...));
  }
  template <class... Args>
  void Info(fmt::format_string<Args...> text, Args&&... args) const {
    write(Severity::kInfo, fmt::format(text, std::forward<Args>(args)...));
  }
};

}  // namespace hb
