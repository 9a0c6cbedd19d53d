#include "base/diagnostics.h"

namespace hb {

void Diagnostics::WarnOnce(const std::string& text) {
  {
    const std::lock_guard lock(mutex_);
    if (!said_.insert(text).second) return;
    warnings_.push_back(text);
  }
  log.Warn("{}", text);
}

std::vector<std::string> Diagnostics::Warnings() const {
  const std::lock_guard lock(mutex_);
  return warnings_;
}

}  // namespace hb
