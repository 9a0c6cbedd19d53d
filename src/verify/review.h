// One compared run, from the CPU's answer to a graph that is right on these inputs: compare, diagnose, mend, and
// compare again.
#pragma once

#include "runtime/executable.h"
#include "verify/verdicts.h"

namespace hb {

using ExecutablePtr = std::shared_ptr<const Executable>;

// What checking needs of the rest of a session, for one subgraph at one set of shapes.
struct GraphSource {
  Subgraph subgraph;
  std::string target;  // in words
  bool is_strict;      // a finding is an error, and nothing is mended
  bool has_only_int32;
  std::function<std::unique_ptr<Graph>()> prepare;
  // A trial is neither cached nor reported.
  std::function<ExecutablePtr(const Placement& placement, bool is_trial)> build;
};

struct ReviewResult {
  HeldOutputs answer;
  bool is_from_backend = false;
};

// Brings `verdicts` and `executable` up to date. `on_disagreement` is called as soon as the backend is known to be
// wrong. Throws Error with the diagnosis if the source is strict, and InvalidArgument if the inputs are invalid.
// The backend may write to the outputs of `args`, if it has any, so they must be safe to ask for twice.
ReviewResult Review(const GraphSource& source, Comparison& comparison, const InputLevels& levels, const RunArgs& args,
                    Verdicts& verdicts, ExecutablePtr& executable, const std::function<void()>& on_disagreement);

// The mends and probes that the CPU's run alone calls for, added to `placement`. A graph that is first compiled with
// them need not be compiled again after its first comparison.
Placement PlanAhead(const GraphSource& source, const Comparison& comparison, Placement placement);

}  // namespace hb
