// From lowered graphs to programs whose stages are in one context, or in several if they pass its limit.
#pragma once

#include "compile/split.h"
#include "compile/toolchain.h"
#include "program/context_metadata.h"

namespace hb {

// What is to become of the compiled graphs.
struct CompileMode {
  bool load = true;   // to run in this session
  bool save = false;  // as binaries, for a context model
  // A context that other sessions build into as well. The graphs go there, and CompiledModel::binary stays empty.
  std::shared_ptr<qnn::Context> shared_context;
  bool is_profiled = true;  // false for graphs that will serve no run on the backend
  bool is_trial = false;    // nothing is cached, and a failure is thrown and not worked around
};

// One subgraph at one set of shapes. Only `staged.program` is needed to run it; the rest is for the report.
struct CompiledGraph {
  LoweredGraph lowered;
  std::vector<Segment> segments;  // one for each stage
  StagedProgram staged;
  std::vector<qnn::Events> events;  // of finalizing each stage
};

struct CompiledModel {
  std::vector<CompiledGraph> graphs;
  StageContexts contexts;
  Blob binary, cpu_binary;                      // only if they are to be saved
  std::vector<FurtherBinary> further_binaries;  // the same
};

// Nodes that the backend cannot compile run on our CPU backend, with a warning, or fail the call if CPU fallback is
// disabled. It takes `lowered_graphs`, unless it throws. If the compiler fails and one of them is adapted, it throws
// that CompileFailure and blames no node, since our own rewrites may be at fault.
CompiledModel BuildModel(const Toolchain& toolchain, const Target& target, std::vector<LoweredGraph>& lowered_graphs,
                         const CompileMode& mode);

}  // namespace hb
