// From drafts to programs in one context.
#pragma once

#include "compile/lowered_graph.h"

namespace hb {

// Programs, and the contexts that hold their stages.
struct CompiledModel {
  std::vector<Program> programs;
  std::shared_ptr<qnn::Context> context, cpu_context;  // each null if it has no stage, or is not to be loaded
  Blob binary, cpu_binary;                             // only if they are to be saved
};

struct CompileMode {
  bool load = true, save = false;
  // A context that other sessions build into as well. The graphs go there, and `binary` stays empty.
  std::shared_ptr<qnn::Context> shared_context;
};

// One program for each draft. Steps that the backend refuses late run on our CPU backend, with a warning, or fail the
// call if CPU fallback is disabled.
CompiledModel Build(Setup& setup, const Target& target, const std::vector<LoweredGraph>& lowered_graphs,
                    const CompileMode& mode);

// Also writes the load's events to the profile.
std::shared_ptr<qnn::Context> LoadBinary(Setup& setup, const Target& target, const Blob& binary,
                                         uint64_t spill_fill_bytes = 0);

}  // namespace hb
