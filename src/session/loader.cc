#include "session/loader.h"

namespace hb {

CompiledModel Loader::Compile(std::span<const Specialization> specializations, const Target& target,
                              const CompileMode& mode, TuningBudget* budget) const {
  CompiledModel model = compiler_.Compile(specializations, target, mode, budget);
  for (const CompiledGraph& graph : model.graphs) report_.AddGraph(target, graph);
  return model;
}

RunFunction Loader::Load(const Subgraph& subgraph, Program program, const StageContexts& contexts) const {
  auto executable = std::make_shared<const Executable>(std::move(program), contexts, subgraph.name,
                                                       subgraph.input_names, settings_, device_, diagnostics_);
  return [executable = std::move(executable)](const RunArgs& args) { executable->Run(args); };
}

RunFunction Loader::CompileAndLoad(const Subgraph& subgraph, InputSpecs inputs, const Target& target) const {
  const Specialization specialization{&subgraph, std::move(inputs)};
  CompiledModel model = Compile({&specialization, 1}, target);
  return Load(subgraph, std::move(model.graphs[0].staged.program), model.contexts);
}

}  // namespace hb
