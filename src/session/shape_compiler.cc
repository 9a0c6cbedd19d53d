#include "session/shape_compiler.h"

#include "session/guess.h"
#include "tiers/tiered_graph.h"

namespace hb {

RunFunction ShapeCompiler::Compile(const Subgraph& subgraph, const InputSpecs& inputs, bool serves_others,
                                   std::span<const InputTensor> sample) {
  if (RunFunction tiered = background_ ? CompileInBackground(subgraph, inputs, serves_others) : nullptr) return tiered;
  if (target_.compiles_binaries && subgraph.name_tells_sizes) {
    diagnostics_.log.Warn("Compiling {}.", subgraph.name);
  } else if (target_.compiles_binaries) {
    diagnostics_.log.Warn("Compiling {} for a new shape: {}.{}", subgraph.name,
                          DescribeShapes(subgraph.input_names, inputs),
                          serves_others ? " Smaller ones are padded to it." : "");
  }
  RunFunction run = open_on_ort_ && !subgraph.padded_graph ? CompileOrFallBack(subgraph, inputs)
                                                           : loader_.CompileAndLoad(subgraph, inputs, target_, sample);
  report_.Write();
  return run;
}

ExecutablePtr ShapeCompiler::PackWeights(const Subgraph& subgraph) const {
  if (target_.dialect() != Dialect::kOwnCpu) return nullptr;
  try {
    const std::optional<Guess> guess = GuessSizes(subgraph);
    return guess ? loader_.BuildQuietly({&guess->subgraph, guess->inputs}, target_, true) : nullptr;
  } catch (const Error& error) {
    diagnostics_.log.Info("{} cannot be planned ahead: {}", subgraph.name, error.what());
    return nullptr;
  }
}

// Null if our CPU backend cannot stand in. The usual compile then finds the remedy or the right words.
RunFunction ShapeCompiler::CompileInBackground(const Subgraph& subgraph, const InputSpecs& inputs, bool serves_others) {
  RunFunction on_cpu;
  try {
    on_cpu = loader_.LoadStandIn(subgraph, inputs);
  } catch (const Error&) {
    return nullptr;
  }
  const std::string what = subgraph.name_tells_sizes
                               ? subgraph.name
                               : fmt::format("{} at {}", subgraph.name, DescribeShapes(subgraph.input_names, inputs));
  diagnostics_.WarnOnce(fmt::format(
      "Our CPU backend answers a new shape while its graph is compiled for {}. wait_for_npu=1 waits for that instead.",
      target_.Describe()));
  // The job may outlast this object, but not the session's parts.
  const auto compile = [=, &loader = loader_, &target = target_, &report = report_,
                        &diagnostics = diagnostics_](std::span<const InputTensor> sample) -> RunFunction {
    try {
      RunFunction run = loader.CompileAndLoad(subgraph, inputs, target, sample);
      diagnostics.log.Info("{} now runs {}.", target.Describe(), what);
      report.Write();
      return run;
    } catch (const std::exception& error) {
      ThrowIfCancelled();
      diagnostics.WarnOnce(fmt::format("Our CPU backend goes on running {}. {}", what, error.what()));
      return nullptr;
    }
  };
  // A compile costs battery, so a later shape that serves no other sizes must come twice.
  const int runs = !std::exchange(has_begun_, true) || serves_others ? 1 : 2;
  return [tiered = std::make_shared<TieredGraph>(std::move(on_cpu), compile, runs, *background_)](const RunArgs& args) {
    tiered->Run(args);
  };
}

RunFunction ShapeCompiler::CompileOrFallBack(const Subgraph& subgraph, const InputSpecs& inputs) {
  try {
    return CompileOnAnyBackend(subgraph, inputs);
  } catch (const Unsupported& refusal) {
    return FallBackToOrt(subgraph, refusal);
  } catch (const InvalidArgument& refusal) {
    // The inputs are most likely wrong, and ONNX Runtime is the judge of that. But some of its kernels abort the
    // process on an empty tensor.
    if (std::ranges::any_of(inputs, [](const InputSpec& input) { return input.type.count() == 0; })) throw;
    return FallBackToOrt(subgraph, refusal);
  }
}

RunFunction ShapeCompiler::CompileOnAnyBackend(const Subgraph& subgraph, const InputSpecs& inputs) {
  try {
    return loader_.CompileAndLoad(subgraph, inputs, target_);
  } catch (const Unsupported& refusal) {
    if (target_.dialect() == Dialect::kOwnCpu) throw;
    RunFunction run = loader_.CompileAndLoad(subgraph, inputs, CpuTarget());
    report_.NoteLateFallback();
    if (!has_warned_of_cpu_.exchange(true))
      diagnostics_.WarnOnce(fmt::format("{} Our CPU backend runs such shapes.", refusal.what()));
    return run;
  }
}

// `refusal` is the exception that is being handled. The caller gets it if ONNX Runtime fails too.
RunFunction ShapeCompiler::FallBackToOrt(const Subgraph& subgraph, const Error& refusal) {
  const std::exception_ptr failure = std::current_exception();
  try {
    if (!on_ort_) on_ort_ = open_on_ort_(*subgraph.model);
  } catch (const Error&) {
    std::rethrow_exception(failure);
  }
  report_.NoteLateFallback();
  return [this, failure, reason = std::string(refusal.what())](const RunArgs& args) {
    try {
      on_ort_(args);
    } catch (const Error&) {
      std::rethrow_exception(failure);
    }
    report_.AddUnmeasuredRun();
    if (has_warned_of_ort_.exchange(true)) return;
    diagnostics_.WarnOnce(reason + " ONNX Runtime's CPU provider runs such shapes, on one thread.");
    report_.Write();
  };
}

}  // namespace hb
