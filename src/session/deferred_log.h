// A log that a background thread may write to. ONNX Runtime may destroy a session's logger before it tells us that the
// session ends, so only its own calls may reach the logger, and the others' messages wait for the next of those.
#pragma once

#include <mutex>
#include <vector>

#include "base/cancel.h"
#include "base/log.h"

namespace hb {

class DeferredLog {
 public:
  explicit DeferredLog(Logger real) : real_(std::move(real)) {}

  // It must not outlive this object.
  Logger logger() {
    return {[this](Severity severity, const std::string& text) {
      if (!IsInBackground()) return real_.write(severity, text);
      const std::lock_guard lock(mutex_);
      waiting_.emplace_back(severity, text);
    }};
  }

  void Flush() {
    const std::lock_guard lock(mutex_);
    for (const auto& [severity, text] : waiting_) real_.write(severity, text);
    waiting_.clear();
  }

 private:
  const Logger real_;
  std::mutex mutex_;
  std::vector<std::pair<Severity, std::string>> waiting_;
};

}  // namespace hb
