// Whether a compiled model suits a chip, and the text in its metadata by which ONNX Runtime asks that before loading
// it.
#pragma once

#include "device/target.h"

namespace hb {

// From the worst to the best.
enum class Suitability : uint8_t { kUnsupported, kBetterRecompiled, kOptimal };

// How a binary for the NPU architecture `made_for` suits a chip of `arch`. 0, on either side, fits all.
Suitability SuitabilityOfArch(int made_for, int arch);

// "hexbridge:1:73:75:sdk=2.51", for the architectures of `targets` and the SDK that compiles for them.
std::string CompatibilityInfo(std::span<const Target> targets);

// What such a text says of its model.
struct CompiledFor {
  std::vector<int> archs;   // 0 for a model that needs no NPU
  std::pair<int, int> sdk;  // zeros if it does not say
  int vtcm_mb = 0;
  bool is_loadable = true;

  bool needs_npu() const { return archs != std::vector{0}; }
  // `build_id` is that of the installed backend.
  Suitability On(const Chip& chip, std::string_view build_id) const;
};
// Reads our text, and the one that Qualcomm's provider writes for the NPU. Null for any other.
std::optional<CompiledFor> ParseCompatibilityInfo(std::string_view info);

}  // namespace hb
