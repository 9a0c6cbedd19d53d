#include "session/loader.h"

#include "verify/checked_graph.h"

namespace hb {

CompiledModel Loader::Compile(std::span<const Specialization> specializations, const Target& target,
                              const CompileMode& mode, TuningBudget* budget) const {
  CompiledModel model = compiler_.Compile(specializations, target, mode, budget);
  for (const CompiledGraph& graph : model.graphs) {
    for (const NamedHostPart& part : graph.lowered.host_parts) {
      const std::string text = fmt::format("The host, and not {}, runs {} of {}: {}.", target.Describe(),
                                           QuoteNames(part.nodes), graph.lowered.subgraph->name, part.why.text);
      if (IsMend(part.why.kind) || part.why.kind == RefusalKind::kFloat64) {
        diagnostics_.WarnOnce(text);
      } else {
        diagnostics_.log.Info("{}", text);
      }
    }
    report_.AddGraph(target, graph);
  }
  return model;
}

ExecutablePtr Loader::MakeExecutable(const Subgraph& subgraph, Program program, const StageContexts& contexts) const {
  return std::make_shared<const Executable>(std::move(program), contexts, subgraph.name, subgraph.input_names,
                                            settings_.run, device_, diagnostics_);
}

ExecutablePtr Loader::BuildQuietly(const Specialization& graph, const Target& target, bool is_trial) const {
  CompiledModel model = compiler_.Compile({&graph, 1}, target, {.is_profiled = false, .is_trial = is_trial});
  return MakeExecutable(*graph.subgraph, std::move(model.graphs[0].staged.program), model.contexts);
}

GraphSource Loader::SourceOf(const Subgraph& subgraph, const InputSpecs& inputs, const Target& target,
                             const TuningConfig& config) const {
  const auto prepare = [=, this, &target] {
    return PrepareSubgraph(subgraph, inputs, target, config, settings_.compile);
  };
  const auto build = [=, this, &target](const Placement& placement, bool is_trial) {
    const Specialization graph{.subgraph = &subgraph, .inputs = inputs, .placement = placement};
    if (is_trial) return BuildQuietly(graph, target, true);
    CompiledModel model = Compile({&graph, 1}, target);
    return MakeExecutable(subgraph, std::move(model.graphs[0].staged.program), model.contexts);
  };
  return {subgraph,
          target.Describe(),
          settings_.verify == VerifyMode::kStrict,
          !target.capabilities.takes_every_integer,
          prepare,
          build};
}

std::optional<Verdicts> Loader::Recall(const Subgraph& subgraph, const InputSpecs& inputs, const Target& target) const {
  if (!caches_verdicts()) return std::nullopt;
  const Toolchain& toolchain = compiler_.toolchain();
  std::optional<Verdicts> verdicts = ReadVerdicts(toolchain.cache, VerdictsKey(toolchain, subgraph, inputs, target));
  // What was mended for another session is a fault for a strict one to find.
  const bool is_mended = verdicts && (!verdicts->placement.mends.empty() || !verdicts->diversions.empty());
  if (!verdicts || (is_mended && settings_.verify == VerifyMode::kStrict)) return std::nullopt;
  Bequeath(subgraph, verdicts->placement);
  return verdicts;
}

Placement Loader::Inherited(const Subgraph& subgraph) const {
  const std::lock_guard lock(mutex_);
  return latest_[subgraph.output_names];
}

// The compiler's faults come and go with the shape, so one that took many nodes from the backend is not handed on.
void Loader::Bequeath(const Subgraph& subgraph, const Placement& placement) const {
  constexpr size_t kFewNodes = 32;
  const std::lock_guard lock(mutex_);
  std::erase_if((latest_[subgraph.output_names] = placement).mends, [](const Mend& mend) {
    return mend.why.kind == RefusalKind::kWrongResult && mend.nodes.size() > kFewNodes;
  });
}

Placement Loader::KnownPlacement(const Specialization& graph, const Target& target) const {
  return Recall(*graph.subgraph, graph.inputs, target).value_or(Verdicts()).placement;
}

SavingPlan Loader::PlanForSaving(const Specialization& graph, const Target& target) const {
  if (!checks_answers()) return {};
  const Subgraph& subgraph = *graph.subgraph;
  const LoweredGraph tuned = LowerTuned(compiler_.toolchain(), subgraph, graph.inputs, target, 0);
  if (BackendNodes(tuned).empty()) return {};
  GraphSource source = SourceOf(subgraph, graph.inputs, target, AppliedConfig(tuned));
  source.build = [&](const Placement& placement, bool is_trial) {
    return BuildQuietly({.subgraph = &subgraph, .inputs = graph.inputs, .placement = placement}, target, is_trial);
  };
  std::optional<Verdicts> known = Recall(subgraph, graph.inputs, target);
  return hb::PlanForSaving(source, graph.inputs, known ? std::move(*known) : Verdicts{Inherited(subgraph)},
                           diagnostics_);
}

RunFunction Loader::Counted(ExecutablePtr executable) const {
  return [this, executable = std::move(executable)](const RunArgs& args) {
    executable->Run(args);
    report_.AddRun(executable->work().on_backend, executable->work().all);
  };
}

RunFunction Loader::Load(const Subgraph& subgraph, Program program, const StageContexts& contexts) const {
  return Counted(MakeExecutable(subgraph, std::move(program), contexts));
}

RunFunction Loader::LoadStandIn(const Subgraph& subgraph, const InputSpecs& inputs) const {
  if (!settings_.dry_run) report_.NoteStandIn();
  return Counted(BuildQuietly({&subgraph, inputs}, CpuTarget(), true));
}

RunFunction Loader::Load(const Subgraph& subgraph, const CompiledGraph& graph, const StageContexts& contexts) const {
  if (!checks_answers()) return Load(subgraph, graph.staged.program, contexts);
  const Target& target = device_.target();
  const InputSpecs& inputs = graph.lowered.inputs;
  GraphSource source = SourceOf(subgraph, inputs, target, AppliedConfig(graph.lowered));
  Verdicts verdicts = Recall(subgraph, inputs, target).value_or(Verdicts());
  // Graphs that were compiled together are taken from the cache as they were, and a mended one then replaces its own.
  const bool is_outdated = graph.lowered.placement == Placement() && verdicts.placement != Placement();
  if (!is_outdated) verdicts.placement = graph.lowered.placement;
  ExecutablePtr executable =
      is_outdated ? source.build(verdicts.placement, false) : MakeExecutable(subgraph, graph.staged.program, contexts);

  const auto learned = [=, this, &target](const Verdicts& now) {
    const Toolchain& toolchain = compiler_.toolchain();
    Bequeath(subgraph, now.placement);
    report_.AddComparison();
    report_.Write();
    if (!caches_verdicts()) return;
    WriteVerdicts(toolchain.cache, VerdictsKey(toolchain, subgraph, inputs, target),
                  fmt::format("checks of {} at {} for {}", subgraph.name, DescribeShapes(subgraph.input_names, inputs),
                              target.Describe()),
                  now);
  };
  const auto diverted = [this, name = subgraph.name](const NamedHostPart& cause) {
    diagnostics_.WarnOnce(fmt::format("Our CPU backend answers some runs of {}, in which {} would get {} wrong: {}.",
                                      name, device_.target().Describe(), QuoteNames(cause.nodes), cause.why.text));
    report_.AddDiversion(name, cause);
  };
  const auto ran = [this](const RunWork& work) { report_.AddRun(work.on_backend, work.all); };
  const auto build_on_cpu = [=, this] { return BuildQuietly({&subgraph, inputs}, CpuTarget(), true); };
  return [checked = std::make_shared<CheckedGraph>(std::move(source), std::move(verdicts), std::move(executable),
                                                   build_on_cpu, CheckListener{learned, diverted, ran})](
             const RunArgs& args) { checked->Run(args); };
}

RunFunction Loader::CompileAndLoad(const Subgraph& subgraph, InputSpecs inputs, const Target& target,
                                   std::span<const InputTensor> sample) const {
  Specialization graph{&subgraph, std::move(inputs)};
  const bool is_checked = checks_answers() && &target == &device_.target();
  if (is_checked) {
    const std::optional<Verdicts> known = Recall(subgraph, graph.inputs, target);
    graph.placement = known ? known->placement : Inherited(subgraph);
    try {
      if (!known && !sample.empty()) {
        const GraphSource source = SourceOf(subgraph, graph.inputs, target, {});
        graph.placement =
            PlanAhead(source, Comparison(source.prepare(), sample, subgraph.name, nullptr), graph.placement);
      }
    } catch (const Error& error) {
      // Whatever is wrong with the graph or the inputs will show again, and in better words, when it is compiled or
      // run.
      diagnostics_.log.Info("No probes are planned ahead for {}: {}", subgraph.name, error.what());
    }
  }
  if (settings_.dry_run && &target == &device_.target()) {
    Compile({&graph, 1}, target, {.load = false});
    return LoadStandIn(subgraph, graph.inputs);
  }
  CompiledModel model = Compile({&graph, 1}, target, {.is_profiled = target.backend == device_.target().backend});
  if (is_checked) return Load(subgraph, model.graphs[0], model.contexts);
  return Load(subgraph, std::move(model.graphs[0].staged.program), model.contexts);
}

}  // namespace hb
