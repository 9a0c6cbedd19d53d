#include "compile/toolchain.h"

namespace hb {

Toolchain::Toolchain(CompileSettings chosen, Device& opened, Diagnostics& output)
    : settings(std::move(chosen)),
      device(opened),
      diagnostics(output),
      cache{settings.cache_folder, settings.cache_limit_bytes, output.log} {}

CompileResult Toolchain::Compile(const CompileRequest& request, const ProgressLabel& label,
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
