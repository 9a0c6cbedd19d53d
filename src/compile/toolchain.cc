#include "compile/toolchain.h"

#include "qnn/client/binary_info.h"

namespace hb {
namespace {

// Qualcomm's library may ignore the chip that it is asked for, and succeed. Only the binary tells.
void ExpectMadeFor(const Target& target, const Blob& binary, Diagnostics& diagnostics) {
  qnn::BinaryFacts facts;
  try {
    facts = qnn::ReadBinaryFacts(*target.backend, binary);
  } catch (const Error& error) {
    return diagnostics.WarnOnce(
        fmt::format("The binary is not checked to be for {}: {}", target.chip.Describe(), error.what()));
  }
  const bool is_other_arch = facts.arch && target.chip.arch && facts.arch != target.chip.arch;
  // A device may write a number of its own for a chip that it recognised at run time.
  const bool is_other_soc =
      target.backend->is_emulator() && facts.soc_model && facts.soc_model != target.chip.soc_model;
  if (!is_other_arch && !is_other_soc) return;
  Chip made_for = ChipNumbered(facts.soc_model);
  made_for.arch = facts.arch;
  Fail(
      "Qualcomm's library was asked to compile for {}, but made a binary for {}. Name that chip, or compile on an "
      "x86-64 PC with a current onnxruntime-qnn.",
      target.chip.Describe(), made_for.Describe());
}

}  // namespace

Toolchain::Toolchain(CompileSettings chosen, Device& opened, Diagnostics& output)
    : settings(std::move(chosen)),
      device(opened),
      diagnostics(output),
      cache{settings.cache_folder, settings.cache_limit_bytes, output.log, settings.model_name} {}

CompileResult Toolchain::Compile(const CompileRequest& request, const ProgressLabel& label,
                                 std::optional<double> timeout_s) const {
  CompileResult result = RunCompiler(request, label, timeout_s);
  if (request.target.has_chips) ExpectMadeFor(request.target, result.binary, diagnostics);
  return result;
}

CompileResult Toolchain::RunCompiler(const CompileRequest& request, const ProgressLabel& label,
                                     std::optional<double> timeout_s) const {
  const std::string bytes = request.Encode();
  std::atomic<size_t> started = 0;
  const auto starting = [&](size_t graph) { started = graph + 1; };
  const Watchdog::Watch watch = diagnostics.WatchProgress([&](double seconds) {
    diagnostics.log.Warn("Still compiling {} after {:.0f} s; stage: {}. {}", label.what, seconds,
                         started ? fmt::format("finalizing QNN graph {}", started.load()) : "starting the compiler",
                         request.target.ExplainSlowness(label.largest_tensors));
  });
  try {
    if (!settings.compile_in_process)
      return workers_->Run(bytes, timeout_s.value_or(settings.compile_timeout_s), starting);
  } catch (const NoWorker& error) {
    diagnostics.WarnOnce(
        fmt::format("Compiling inside this process, where compile_timeout_s does not hold and a crash of "
                    "the compiler is fatal: {}.",
                    error.what()));
  }
  if (settings.compile_in_process && settings.is_timeout_given) {
    diagnostics.WarnOnce(
        "compile_timeout_s has no effect with compile_in_process=1: only a child process can be stopped.");
  }
  return CompileRequestHere(BorrowBlob(bytes.data(), bytes.size()), starting);
}

}  // namespace hb
