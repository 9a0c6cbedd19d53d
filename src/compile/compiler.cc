#include "compile/compiler.h"

namespace hb {

CompiledModel Compiler::Compile(std::span<const Specialization> specializations, const Target& target,
                                const CompileMode& mode, TuningBudget* budget) const {
  std::vector<LoweredGraph> lowered_graphs;
  for (const auto& [subgraph, inputs, graph_name] : specializations) {
    lowered_graphs.push_back(LowerTuned(toolchain_, *subgraph, inputs, target, budget ? budget->Next() : 0));
    lowered_graphs.back().graph_name = graph_name;
  }
  try {
    return BuildModel(toolchain_, target, lowered_graphs, mode);
  } catch (const CompileFailure& failure) {
    toolchain_.diagnostics.WarnOnce(fmt::format("Compiling {} failed, so it is tried without the NPU rewrites. {}",
                                                lowered_graphs[0].subgraph->name, failure.what()));
    for (LoweredGraph& lowered : lowered_graphs) lowered = LowerAfterFailure(toolchain_, lowered, target, failure);
  }
  return BuildModel(toolchain_, target, lowered_graphs, mode);
}

}  // namespace hb
