// What a session asks of the NPU while it lives: power votes and priority.
#pragma once

#include "device/target.h"
#include "qnn/client/power.h"

namespace hb {

class Device {
 public:
  Device(const Options& options, const Target& target, Logger log);

  // For a context that is about to be made, and then for that context, so that it follows later changes.
  qnn::ContextSettings SettingsFor(const Target& target);
  void Adopt(const std::shared_ptr<qnn::Context>& context);

  void BeginRun(const RunOptions& run);
  void EndRun(const RunOptions& run);
  void Change(const RunOptions& dynamic);

 private:
  // Whether a request can reach an NPU. If not, says so once.
  bool CanHonor(std::string_view request);
  void Vote(std::string_view mode, int64_t rpc_latency);
  void WarnOnce(const std::string& text);

  const Options& options_;
  const qnn::Backend& backend_;
  Logger log_;
  std::mutex mutex_;
  std::optional<qnn::PowerVote> vote_;
  std::string resting_mode_;  // between runs
  int voting_runs_ = 0;
  uint32_t own_priority_, priority_;
  bool shares_memory_ = false;
  std::vector<std::weak_ptr<qnn::Context>> contexts_;
  std::set<std::string> said_;
};

}  // namespace hb
