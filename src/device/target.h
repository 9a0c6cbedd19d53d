// A backend and, on HTP, a chip: what a graph is compiled for.
#pragma once

#include "onnx/model.h"
#include "passes/lower.h"
#include "qnn/client/context.h"

namespace hb {

struct Target {
  qnn::Backend* backend = nullptr;
  qnn::Backend* validator = nullptr;  // another backend only when Saver records the calls
  Capabilities capabilities;
  Chip chip;
  bool chip_is_assumed = false;  // none was named and none is present
  qnn::DeviceSpec device;
  qnn::CompilerSettings compiler;

  // The reason for refusing the node, if there is one.
  std::optional<std::string> Validate(Value node) const;
  // Whether graphs are compiled to a binary first, which lets a child process and the cache take part.
  bool compiles_binaries() const { return backend->kind == kHtp || backend->kind == kAdreno; }
  // The NPU's rewrites expect to see every layer, so with them our CPU backend gets QNN's primitives too.
  onnx::Dialect dialect() const {
    const bool is_own = capabilities.takes_every_primitive && !capabilities.prefers_npu_layouts;
    return is_own ? onnx::Dialect::kOwnCpu : onnx::Dialect::kQnn;
  }
  // "the NPU (HTP emulator, SC8380XP (soc_model 60, v73))"
  std::string Describe() const;
};

// One for each chip; the first is the one that runs. `hint` is a backend_type to use if the options name no backend.
std::vector<Target> OpenTargets(const Options& options, std::string_view hint, const Logger& log);
// Our CPU backend, which takes what another refuses late.
const Target& CpuTarget();

// Empty if the cache is off.
Path CacheFolder(const Options& options);

inline constexpr std::string_view kNoHalfFloats = "has no fp16, so its NPU cannot compute in floating point";

}  // namespace hb
