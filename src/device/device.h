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
  // A context from its binary. The load's events go to the profile. Contexts that are loaded with `spill_fill_bytes`
  // share one scratch buffer of that size.
  std::shared_ptr<qnn::Context> LoadContext(const Target& target, const Blob& binary, uint64_t spill_fill_bytes = 0);

  const std::vector<Target> targets;
  const ProfileWriter profile;
  PowerControl power;

 private:
  bool extended_udma_, shares_memory_ = false;
};

}  // namespace hb
