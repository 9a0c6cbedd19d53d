// A backend and, on HTP, a chip: what a graph is compiled for.
#pragma once

#include "ir/dialect.h"
#include "passes/pipeline.h"
#include "qnn/client/context.h"

namespace hb {

// How the backends differ above the level of graphs. Other folders read these, and never ask which backend they have.
struct BackendTraits {
  std::string_view type = "cpu";   // as the options backend_type and op_affinity name it
  bool has_chips = false;          // graphs are compiled for one chip, into whose on-chip memory they are tiled
  bool compiles_binaries = false;  // graphs become a binary first, which lets a child process and the cache take part
  bool can_save = true;            // its contexts can be written to a context model
  bool is_tunable = false;         // a graph's cost can be measured, so the option tune_s applies
  bool survives_fork = false;
};
BackendTraits TraitsOf(BackendKind kind);

struct Target : BackendTraits {
  std::shared_ptr<qnn::Backend> backend;
  // It differs from `backend` only when Qualcomm's Saver library records the calls.
  std::shared_ptr<qnn::Backend> validator;
  Capabilities capabilities;
  Chip chip;
  bool has_real_outputs = true;  // false with Qualcomm's Saver library
  bool chip_is_assumed = false;  // none was named and none is present
  qnn::DeviceSpec device;
  qnn::CompilerSettings compiler;

  // Why the target cannot take this node; null if it can.
  std::optional<Refusal> Validate(Value node) const;
  // The NPU's rewrites expect to see every layer, so with them our CPU backend gets QNN's primitives too.
  Dialect dialect() const {
    if (!capabilities.has_floats) return Dialect::kQnnIntegers;
    return capabilities.takes_every_primitive && !capabilities.prefers_npu_layouts ? Dialect::kOwnCpu : Dialect::kQnn;
  }
  bool computes_in_fp16() const { return capabilities.computes_in_fp16 || backend->spec.use_fp16; }
  // Whether values that fp16 cannot hold are computed on the host. With the NPU's rewrites, any backend plans so.
  bool has_host_parts() const { return computes_in_fp16() || capabilities.prefers_npu_layouts; }
  // The on-chip memory that graphs may use, in megabytes; 0 if the chip's is unknown.
  int vtcm_mb() const { return compiler.vtcm_mb ? compiler.vtcm_mb : chip.vtcm_mb; }
  // "the NPU (HTP) emulating SC8380XP (soc_model 60, v73)"
  std::string Describe() const;
  // For a message about a slow compile or run: the likely cause, and what to try.
  std::string ExplainSlowness(std::string_view largest_tensors) const;
};

// The hint for a session whose application has selected only the CPU among ONNX Runtime's devices.
inline constexpr std::string_view kCpuDevice = "the CPU device";
// Loads the backend, and returns a target for each chip; the first is the one that runs. `hint` is a backend_type to
// use if the options name no backend, or kCpuDevice. An NPU that the options do not name, and that does not open,
// gives way to our CPU backend with a warning.
std::vector<Target> OpenTargets(const Options& options, std::string_view hint, const Logger& log);
// Our CPU backend, which takes what another backend turns out to be unable to.
const Target& CpuTarget();
// The folder for compiled graphs and OpenCL kernels; empty if the cache is off.
Path CacheFolder(const Options& options);

}  // namespace hb
