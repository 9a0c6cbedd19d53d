// How any part of a session reports to the user: the log, warnings that are given once, and notices of slow progress.
#pragma once

#include <set>
#include <vector>

#include "base/cancel.h"
#include "base/log.h"
#include "base/watchdog.h"

namespace hb {

// A session has one Diagnostics, which any number of threads may use.
class Diagnostics {
 public:
  // With a `progress_after_s` of 0, slow work is not reported.
  Diagnostics(Logger logger, double progress_after_s) : log(std::move(logger)), progress_after_s_(progress_after_s) {}

  // Logs a warning, unless the same text was given before.
  void WarnOnce(const std::string& text);
  // What WarnOnce has said so far, in order.
  std::vector<std::string> Warnings() const;

  bool reports_progress() const { return progress_after_s_ > 0; }
  // While the result lives, another thread calls `report` with the elapsed seconds: first after `progress_after_s`, and
  // then at each doubling. Nobody waits for work in the background, so that is not reported.
  Watchdog::Watch WatchProgress(std::function<void(double seconds)> report) const {
    return {*watchdog_, IsInBackground() ? 0 : progress_after_s_, std::move(report)};
  }

  const Logger log;

 private:
  const double progress_after_s_;
  const std::shared_ptr<Watchdog> watchdog_ = SharedInstance<Watchdog>();
  mutable std::mutex mutex_;
  std::set<std::string> said_;
  std::vector<std::string> warnings_;
};

}  // namespace hb
