// What a draft costs on the NPU: its time on a real one, else the compiler's estimate.
#pragma once

#include "compile/lowered_graph.h"

namespace hb {

// Whether the target is the NPU of this machine.
bool CanTime(const Target& target, const Setup& setup);
// The SoC to ask for estimates if the compiler has none for this chip, else 0.
int32_t ProxySocFor(const Chip& chip);

// By the measure of `tuning`. A draft that does not compile within `timeout_s`, or does not run, gets a refusal and no
// cost. Nothing reaches the cache, the report or the profile.
Trial MeasureCost(const LoweredGraph& lowered, const Target& target, Setup& setup, const Tuning& tuning,
                  double timeout_s);

}  // namespace hb
