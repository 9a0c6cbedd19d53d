#include "base/watchdog.h"

namespace hb {

Watchdog::Thread::~Thread() {
  std::unique_lock lock(mutex);
  stopping = true;
  lock.unlock();
  wake.notify_one();
  if (handle.joinable()) handle.join();
}

// A watched run may take only a few microseconds, which is less than waking this thread would cost. So the thread polls
// for as long as new watches keep coming, and goes to sleep only after a tick without one.
void Watchdog::Thread::Loop() {
  std::unique_lock lock(mutex);
  while (!stopping) {
    sleeping = watches.empty() && !std::exchange(busy, false);
    if (sleeping) {
      wake.wait(lock);
    } else {
      wake.wait_for(lock, std::chrono::milliseconds(100));
    }
    for (Watch* watch : watches) {
      const double seconds = SecondsSince(watch->start_);
      if (watch->due_ <= 0 || seconds < watch->due_) continue;
      while (watch->due_ <= seconds) watch->due_ *= 2;
      try {
        watch->report_(seconds);
      } catch (const std::exception&) {
        watch->due_ = 0;
      }
    }
  }
}

Watchdog::Watch::Watch(Watchdog& watchdog, double first, std::function<void(double)> report)
    : thread_(watchdog.thread_.get()), due_(first), report_(std::move(report)) {
  const std::lock_guard lock(thread_.mutex);
  if (!thread_.handle.joinable() && first > 0) thread_.handle = std::thread(&Thread::Loop, &thread_);
  thread_.watches.push_back(this);
  thread_.busy = true;
  if (std::exchange(thread_.sleeping, false)) thread_.wake.notify_one();
}

Watchdog::Watch::~Watch() {
  const std::lock_guard lock(thread_.mutex);
  std::erase(thread_.watches, this);
}

}  // namespace hb
