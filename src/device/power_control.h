// What a session asks of the NPU while it lives: power votes, and the priority of its contexts.
#pragma once

#include "base/diagnostics.h"
#include "device/target.h"
#include "qnn/client/power.h"

namespace hb {

// Any number of threads may use it. A request that the backend cannot honour gets one warning.
class PowerControl {
 public:
  PowerControl(const Options& options, const Target& target, Diagnostics& diagnostics);

  // For a context that is about to be made.
  uint32_t priority() const;
  // The context then follows later changes of the priority.
  void Track(const std::shared_ptr<qnn::Context>& context);

  // A run's vote lasts until the last of the runs that overlap it has ended.
  void BeginRun(const RunOptions& run);
  void EndRun(const RunOptions& run);
  // For SetEpDynamicOptions.
  void Change(const RunOptions& dynamic);

 private:
  // Whether the backend takes such a request. It warns unless that reaches a real NPU.
  bool CanHonor(std::string_view request);
  void Vote(std::string_view mode, int64_t rpc_latency);

  const Options& options_;
  const qnn::Backend& backend_;
  Diagnostics& diagnostics_;
  mutable std::mutex mutex_;
  std::optional<qnn::PowerVote> vote_;
  std::string resting_mode_;  // the performance mode between runs
  int voting_runs_ = 0;
  uint32_t own_priority_, priority_;  // by the session's options, and now
  std::vector<std::weak_ptr<qnn::Context>> contexts_;
};

}  // namespace hb
