#include "compile/compiler.h"

namespace hb {

CompiledModel Compiler::Compile(std::span<const Specialization> specializations, const Target& target,
                                const CompileMode& mode, TuningBudget* budget) const {
  std::vector<LoweredGraph> lowered_graphs;
  for (const auto& [subgraph, inputs, graph_name, placement] : specializations) {
    LoweredGraph& lowered =
        lowered_graphs.emplace_back(LowerTuned(toolchain_, *subgraph, inputs, target, budget ? budget->Next() : 0));
    // A tuning belongs to the graph as the model has it, and outlasts its mends.
    if (placement != Placement()) {
      std::optional<Tuning> tuning = std::move(lowered.tuning);
      lowered = toolchain_.Lower(*subgraph, inputs, target, lowered.config, placement);
      lowered.tuning = std::move(tuning);
    }
    lowered.graph_name = graph_name;
  }
  try {
    return BuildModel(toolchain_, target, lowered_graphs, mode);
  } catch (const CompileFailure& failure) {
    if (mode.is_trial) throw;
    toolchain_.diagnostics.WarnOnce(fmt::format("Compiling {} failed, so it is tried without the NPU rewrites. {}",
                                                lowered_graphs[0].subgraph->name, failure.what()));
    for (LoweredGraph& lowered : lowered_graphs) lowered = LowerAfterFailure(toolchain_, lowered, target, failure);
  }
  return BuildModel(toolchain_, target, lowered_graphs, mode);
}

}  // namespace hb
