// Joins the compiler, the report, the checks and the runtime, which do not know each other: a subgraph goes in, and a
// function to call comes out.
#pragma once

#include "compile/compiler.h"
#include "report/report.h"
#include "session/settings.h"
#include "verify/saving.h"

namespace hb {

// Any number of threads may use it. What it returns must not outlive it.
class Loader {
 public:
  Loader(const Compiler& compiler, Report& report, const SessionSettings& settings, const Device& device,
         Diagnostics& diagnostics)
      : compiler_(compiler), report_(report), settings_(settings), device_(device), diagnostics_(diagnostics) {}

  // Whether answers are compared with the CPU's. A subgraph then needs its model for as long as it runs.
  bool checks_answers() const { return settings_.verify != VerifyMode::kOff; }
  // Whether it needs the digest of that model too.
  bool caches_verdicts() const { return checks_answers() && !settings_.compile.cache_folder.empty(); }

  // As Compiler::Compile, and tells the report and the user of the graphs.
  CompiledModel Compile(std::span<const Specialization> specializations, const Target& target,
                        const CompileMode& mode = {}, TuningBudget* budget = nullptr) const;
  // The mends and probes that the cache holds for a graph.
  Placement KnownPlacement(const Specialization& graph, const Target& target) const;
  // Compares and mends a graph that is to be saved. Throws Error if verify=strict finds fault.
  SavingPlan PlanForSaving(const Specialization& graph, const Target& target) const;

  // For a graph that was compiled for the session's target. `subgraph` is its own, or a copy with lasting weights.
  RunFunction Load(const Subgraph& subgraph, const CompiledGraph& graph, const StageContexts& contexts) const;
  // For a program with no source, which has only its guards. Throws unless the contexts hold its graphs.
  RunFunction Load(const Subgraph& subgraph, Program program, const StageContexts& contexts) const;
  // Compile and Load, for one set of shapes. It starts with the mends that other shapes have needed, and those that
  // the inputs `sample` call for, if there are any.
  RunFunction CompileAndLoad(const Subgraph& subgraph, InputSpecs inputs, const Target& target,
                             std::span<const InputTensor> sample = {}) const;
  // The same for our CPU backend, as a stand-in of which neither the report nor the profile tells.
  RunFunction LoadStandIn(const Subgraph& subgraph, const InputSpecs& inputs) const;
  // Compiles and loads a graph of which neither the report nor the profile tells.
  ExecutablePtr BuildQuietly(const Specialization& graph, const Target& target, bool is_trial) const;

 private:
  ExecutablePtr MakeExecutable(const Subgraph& subgraph, Program program, const StageContexts& contexts) const;
  RunFunction Counted(ExecutablePtr executable) const;
  GraphSource SourceOf(const Subgraph& subgraph, const InputSpecs& inputs, const Target& target,
                       const TuningConfig& config) const;
  std::optional<Verdicts> Recall(const Subgraph& subgraph, const InputSpecs& inputs, const Target& target) const;
  Placement Inherited(const Subgraph& subgraph) const;
  void Bequeath(const Subgraph& subgraph, const Placement& placement) const;

  const Compiler& compiler_;
  Report& report_;
  const SessionSettings& settings_;
  const Device& device_;
  Diagnostics& diagnostics_;
  mutable std::mutex mutex_;
  mutable std::map<std::vector<std::string>, Placement> latest_;  // for each partition, by the names of its outputs
};

}  // namespace hb
