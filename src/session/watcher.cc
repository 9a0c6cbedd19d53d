#include "session/watcher.h"

namespace hb {

std::shared_ptr<Watcher> Watcher::Shared() {
  static std::mutex mutex;
  static std::weak_ptr<Watcher> current;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Watcher> watcher = current.lock();
  if (!watcher) current = watcher = std::make_shared<Watcher>();
  return watcher;
}

Watcher::~Watcher() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

// It ticks while there is work, so that a run of a few microseconds need not wake it.
void Watcher::Loop() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    sleeping_ = watches_.empty() && !std::exchange(busy_, false);
    if (sleeping_) {
      wake_.wait(lock);
    } else {
      wake_.wait_for(lock, std::chrono::milliseconds(100));
    }
    for (Watch* watch : watches_) {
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

Watcher::Watch::Watch(Watcher& watcher, double first, std::function<void(double)> report)
    : watcher_(watcher), due_(first), report_(std::move(report)) {
  const std::lock_guard lock(watcher.mutex_);
  if (!watcher.thread_.joinable() && first > 0) watcher.thread_ = std::thread(&Watcher::Loop, &watcher);
  watcher.watches_.push_back(this);
  watcher.busy_ = true;
  if (std::exchange(watcher.sleeping_, false)) watcher.wake_.notify_one();
}

Watcher::Watch::~Watch() {
  const std::lock_guard lock(watcher_.mutex_);
  std::erase(watcher_.watches_, this);
}

}  // namespace hb
