// The means by which each step of compiling reaches the backend's compiler and the disk.
#pragma once

#include "compile/cache.h"
#include "compile/lowered_graph.h"
#include "compile/worker.h"
#include "device/device.h"

namespace hb {

// What to say if a compile takes long.
struct ProgressLabel {
  std::string what, largest_tensors;
};

// Any number of threads may use it.
class Toolchain {
 public:
  Toolchain(CompileSettings chosen, Device& opened, Diagnostics& output);

  LoweredGraph Lower(const Subgraph& subgraph, InputSpecs inputs, const Target& target, const TuningConfig& config,
                     const Placement& placement = {}) const {
    return LowerSubgraph(subgraph, std::move(inputs), target, config, placement, settings, diagnostics);
  }
  // In a child process, unless the settings or the system rule that out. `timeout_s` replaces that of the settings.
  // Throws CompileFailure if the graphs are at fault, and Error if the binary is not for the target. The cache plays no
  // part.
  CompileResult Compile(const CompileRequest& request, const ProgressLabel& label,
                        std::optional<double> timeout_s = {}) const;

  const CompileSettings settings;
  Device& device;
  Diagnostics& diagnostics;
  const Cache cache;

 private:
  CompileResult RunCompiler(const CompileRequest& request, const ProgressLabel& label,
                            std::optional<double> timeout_s) const;

  const std::shared_ptr<Workers> workers_ = SharedInstance<Workers>();
};

}  // namespace hb
