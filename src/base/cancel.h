// Ending work on a background thread early. Slow loops call ThrowIfCancelled, which does nothing on any other thread.
#pragma once

#include <atomic>
#include <exception>

namespace hb {

// It is no Error, so that nothing takes it for a verdict on the work.
struct Cancelled : std::exception {};

// While it lives, this thread is in the background, and is cancelled once `flag` is true.
class BackgroundScope {
 public:
  explicit BackgroundScope(const std::atomic<bool>& flag);
  BackgroundScope(const BackgroundScope&) = delete;
  ~BackgroundScope();
};

bool IsInBackground();
bool IsCancelled();
inline void ThrowIfCancelled() {
  if (IsCancelled()) throw Cancelled();
}

// A thread in the background sleeps for at most this many milliseconds before it looks at its flag.
inline constexpr int kCancelPollMs = 20;

}  // namespace hb
