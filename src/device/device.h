// The backend as one session has opened it: its targets, the contexts made on it, its power votes and its profile.
#pragma once

#include "device/power_control.h"
#include "device/profile_writer.h"

namespace hb {

// Any number of threads may use it.
class Device {
 public:
  // `opened` is from OpenTargets. `options` must outlive the device.
  Device(std::vector<Target> opened, const Options& options, Diagnostics& diagnostics);

  // The target that runs. Any others are only compiled for.
  const Target& target() const { return targets[0]; }

  // These take one of `targets`, or CpuTarget().
  qnn::ContextSettings SettingsFor(const Target& target) const;
  // An empty context, to build graphs into.
  std::shared_ptr<qnn::Context> CreateContext(const Target& target) const;
  // A context from its binary. The load's events go to the profile. `file` holds the binary, if any file does.
  std::shared_ptr<qnn::Context> LoadContext(const Target& target, const Blob& binary, const Path& file = {},
                                            const qnn::SpillFill& spill_fill = {});
  // Warns, once, if other contexts were unloaded to make room for this one.
  void TellOfEvictions(qnn::Context& context) const;
  // Whether the graphs of one binary can share their weights. If not, it warns that `option` does not achieve that.
  bool CanShareWeights(const Target& target, std::string_view option) const;

  const std::vector<Target> targets;
  const ProfileWriter profile;
  PowerControl power;

 private:
  Diagnostics& diagnostics_;
  const uint64_t reused_io_limit_mb_;
  bool extended_udma_, shares_memory_ = false;
};

}  // namespace hb
