// Which chips a session on HTP compiles for.
#pragma once

#include "device/target.h"

namespace hb {

// A copy of `base` for each chip, with its device open. The first is the one that runs. Throws InvalidArgument if the
// options do not suit the machine, and Error if the device cannot be opened.
std::vector<Target> ForEachChip(const Target& base, const Options& options, const Logger& log);

}  // namespace hb
