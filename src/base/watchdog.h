// Reports on work that is taking long. The thread that does the work may be stuck inside a library, so the reports come
// from a separate thread, which starts with the first Watch and ends with the Watchdog.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "base/fork.h"
#include "base/process.h"

namespace hb {

class Watchdog {
  struct Thread;

 public:
  // While a Watch lives, `report` is called with the elapsed seconds: after `first` seconds, and then at each doubling.
  // With a `first` of 0 it is never called.
  class Watch {
   public:
    Watch(Watchdog& watchdog, double first, std::function<void(double seconds)> report);
    Watch(const Watch&) = delete;
    ~Watch();

   private:
    friend class Watchdog;
    Thread& thread_;
    Clock::time_point start_ = Clock::now();
    double due_;
    std::function<void(double)> report_;
  };

 private:
  struct Thread {
    ~Thread();
    void Loop();

    std::mutex mutex;
    std::condition_variable wake;
    std::vector<Watch*> watches;
    bool stopping = false, sleeping = false, busy = false;
    std::thread handle;
  };
  ProcessLocal<Thread> thread_;
};

}  // namespace hb
