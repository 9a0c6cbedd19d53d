// How the threads of a run wait for each other.
#pragma once

#include <hwy/cache_control.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace hb::cpu {

// Whoever makes a waiter's condition true must ring afterwards. The condition must be read and written through
// sequentially consistent atomics, or a ring could pass a thread that is about to sleep.
class Bell {
 public:
  // Returns once ready() is true. Most waits last microseconds, so a thread that may spin does that first, and then
  // yields. A longer wait means a serial step, or that a thread has lost its core, and spinning would make that worse.
  void WaitUntil(bool may_spin, auto ready) {
    constexpr int kSpins = 2000, kYields = 2000;
    for (int tries = 0; !ready(); ++tries) {
      if (!may_spin || tries == kSpins + kYields) return SleepUntil(ready);
      tries < kSpins ? hwy::Pause() : std::this_thread::yield();
    }
  }

  void Ring() {
    if (sleepers_ == 0) return;
    // A sleeper holds the lock from its last look at the condition until it sleeps.
    mutex_.lock();
    mutex_.unlock();
    wake_.notify_all();
  }

  int sleepers() const { return sleepers_; }

 private:
  void SleepUntil(auto ready) {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, ready);
    --sleepers_;
  }

  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
};

}  // namespace hb::cpu
