// What the parts of one session share.
#pragma once

#include "base/watchdog.h"
#include "compile/cache.h"
#include "compile/worker.h"
#include "device/device.h"
#include "device/profile_writer.h"
#include "report/report.h"

namespace hb {

struct Setup {
  // Opens the backend. `hint` is as for OpenTargets.
  Setup(Options chosen, std::string_view hint, Logger output);
  Setup(const Setup&) = delete;

  const Target& target() const { return targets[0]; }
  // Warns, unless this session has said the same already.
  void WarnOnce(const std::string& text);

  const Options options;
  const Logger log;
  const std::vector<Target> targets;
  const std::set<std::string, std::less<>> disabled_rewrites;
  const double run_timeout_s;
  const Cache cache;
  const ProfileWriter profile;
  Report report;
  Device device;
  const std::shared_ptr<Watchdog> watchdog = SharedInstance<Watchdog>();
  const std::shared_ptr<Workers> workers = SharedInstance<Workers>();

 private:
  std::mutex mutex_;
  std::set<std::string> said_;
};

// "the largest tensors are ..., against the chip's 8 MB of on-chip memory", and what to try.
std::string ExplainSlowness(const Target& target, std::string_view largest_tensors);

}  // namespace hb
