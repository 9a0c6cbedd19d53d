// Reports on work that is taking long, from one thread that all sessions share.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "base/process.h"

namespace hb {

class Watcher {
 public:
  // The thread ends with the last owner.
  static std::shared_ptr<Watcher> Shared();
  Watcher() = default;
  ~Watcher();

  // While it lives, `report` is called with the seconds so far, after `first` seconds and then at each doubling.
  class Watch {
   public:
    Watch(Watcher& watcher, double first, std::function<void(double seconds)> report);
    Watch(const Watch&) = delete;
    ~Watch();

   private:
    friend class Watcher;
    Watcher& watcher_;
    Clock::time_point start_ = Clock::now();
    double due_;
    std::function<void(double)> report_;
  };

 private:
  void Loop();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Watch*> watches_;
  bool stopping_ = false, sleeping_ = false, busy_ = false;
  std::thread thread_;
};

}  // namespace hb
