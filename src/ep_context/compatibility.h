// The text in a context model's metadata by which ONNX Runtime asks, before loading it, whether it suits this machine.
#pragma once

#include "device/target.h"

namespace hb {

// "hexbridge:1:73:75", for the architectures of `targets`.
std::string CompatibilityInfo(std::span<const Target> targets);
// Whether `info` lists the NPU architecture `arch`. 0, on either side, fits all. Null if the text is not ours.
std::optional<bool> IsCompatible(std::string_view info, int arch);

}  // namespace hb
