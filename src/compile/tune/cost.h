// What a lowered graph costs on the NPU: its time on a real one, or else the cycles that the compiler estimates.
#pragma once

#include "compile/toolchain.h"

namespace hb {

// Whether the target's chip is the NPU of this machine, so that graphs can be timed.
bool IsPresent(const Target& target);
// The compiler estimates cycles for only a few chips. This is the SoC whose estimates serve for `chip`; 0 if it has its
// own.
int32_t ProxySocFor(const Chip& chip);

// By the measure that `tuning` names. A graph that does not compile within `timeout_s`, or does not run, gets a refusal
// and no cost. Nothing reaches the cache, the report or the profile.
Trial MeasureCost(const Toolchain& toolchain, const LoweredGraph& lowered, const Target& target, const Tuning& tuning,
                  double timeout_s);

}  // namespace hb
