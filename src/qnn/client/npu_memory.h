// Sharing the NPU's memory among the contexts of a process. No call tells how much is free, so a load is simply tried,
// and the contexts that ran longest ago make room if it fails.
#pragma once

#include <atomic>
#include <functional>

#include "qnn/client/backend.h"

namespace hb::qnn {

// One context's place on the NPU.
class Tenancy {
 public:
  enum class Answer : uint8_t { kLeft, kBusy, kStays };
  // `leave` is called on any thread, while this object lives, to ask the context to unload itself. It must not wait.
  Tenancy(const Backend& backend, std::function<Answer()> leave);
  Tenancy(const Tenancy&) = delete;
  ~Tenancy();

  // Calls `load`. While that fails for lack of memory, another context is unloaded and it is called again. Returns how
  // many were unloaded.
  int MoveIn(const std::function<void()>& load);
  // Notes that the context runs now.
  void Touch();
  // Notes that the context has unloaded itself.
  void MoveOut() { last_used_ = 0; }

 private:
  bool EvictAnother();

  const Backend& backend_;
  const std::function<Answer()> leave_;
  std::atomic<uint64_t> last_used_ = 0;  // 0 while it is not loaded
};

}  // namespace hb::qnn
