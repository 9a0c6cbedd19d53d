// Reports on work that is taking long. The worker itself may be stuck in a library, so a thread of our own does that.
// It starts with the first watch, and ends with the Watchdog.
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
  // While it lives, `report` is called with the seconds so far, after `first` seconds and then at each doubling.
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
