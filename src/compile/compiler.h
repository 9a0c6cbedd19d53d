// The way into this folder: from subgraphs and their shapes to programs, with their contexts loaded or saved.
#pragma once

#include "compile/build.h"
#include "compile/tune/search.h"

namespace hb {

// One subgraph at one set of shapes.
struct Specialization {
  const Subgraph* subgraph;  // it must outlive the result of compiling
  InputSpecs inputs;
  std::string graph_name = "graph";  // for QNN; unique among those that are compiled together
  Placement placement = {};
};

// Any number of threads may use it.
class Compiler {
 public:
  Compiler(CompileSettings settings, Device& device, Diagnostics& diagnostics)
      : toolchain_(std::move(settings), device, diagnostics) {}

  // One graph for each specialization, all in one context if they fit. It lowers each by the best tuning that the cache
  // knows, or that `budget` gives it time to find. If the backend's compiler fails, it tries again without the NPU
  // rewrites, and then without the nodes at fault. Throws Unsupported or InvalidArgument if a subgraph cannot be
  // lowered at its shapes.
  CompiledModel Compile(std::span<const Specialization> specializations, const Target& target,
                        const CompileMode& mode = {}, TuningBudget* budget = nullptr) const;

  const Toolchain& toolchain() const { return toolchain_; }

 private:
  Toolchain toolchain_;
};

}  // namespace hb
