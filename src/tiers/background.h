// The thread on which a session compiles while the CPU answers. In the whole process, one job runs at a time.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

namespace hb {

struct BackgroundJob {
  std::function<void()> work;  // it may throw only Cancelled
  std::atomic<bool> is_cancelled = false;
};

// The thread lives only while there are jobs. It is stopped at a normal exit of the process too.
class Background {
 public:
  Background();
  Background(const Background&) = delete;
  ~Background();

  // Jobs run in order. One that is cancelled before its turn is dropped.
  void Submit(std::shared_ptr<BackgroundJob> job);
  // Cancels every job, now and from now on, and waits for the thread.
  void Stop();

 private:
  void Serve();

  std::mutex mutex_;
  std::deque<std::shared_ptr<BackgroundJob>> jobs_;  // the first may be running
  bool is_stopped_ = false;
  std::thread thread_;
};

}  // namespace hb
