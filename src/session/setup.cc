#include "session/setup.h"

namespace hb {
namespace {

std::set<std::string, std::less<>> DisabledRewrites(const Options& options) {
  std::set<std::string, std::less<>> disabled;
  for (const std::string& name : Split(Lowercase(options.disable_rewrites), ',')) {
    const std::vector<std::string_view> known = RewriteNames();
    if (name == "all") return {known.begin(), known.end()};
    if (std::find(known.begin(), known.end(), name) == known.end()) {
      Fail<InvalidArgument>(
          "The option disable_rewrites cannot hold '{}': the nearest is {}, and the choices are all, {}.", name,
          Nearest(name, known), Enumerate({known.begin(), known.end()}, SIZE_MAX));
    }
    disabled.insert(name);
  }
  return disabled;
}

double RunTimeout(const Options& options, const qnn::Backend& backend) {
  if (options.given.contains("run_timeout_s")) return options.run_timeout_s;
  return backend.kind == kHtp && !backend.is_emulator() ? 120 : 0;
}

}  // namespace

Setup::Setup(Options chosen, std::string_view hint, Logger output)
    : options(std::move(chosen)),
      log(std::move(output)),
      targets(OpenTargets(options, hint, log)),
      disabled_rewrites(DisabledRewrites(options)),
      run_timeout_s(RunTimeout(options, *target().backend)),
      cache{CacheFolder(options), static_cast<uint64_t>(options.cache_limit_mb) << 20, log},
      profile(options, target(), log),
      report(options, target()),
      device(options, target(), log) {}

void Setup::WarnOnce(const std::string& text) {
  if (const std::lock_guard lock(mutex_); !said_.insert(text).second) return;
  log.Warn("{}", text);
  report.AddWarning(text);
}

std::string ExplainSlowness(const Target& target, std::string_view largest_tensors) {
  std::string text = largest_tensors.empty() ? "" : fmt::format("Its largest tensors are {}", largest_tensors);
  if (target.backend->kind != kHtp) return text + (text.empty() ? "" : ". ") + "Try smaller inputs.";
  const int vtcm_mb = target.compiler.vtcm_mb ? target.compiler.vtcm_mb : target.chip.vtcm_mb;
  text +=
      fmt::format("{} on-chip memory (VTCM) is {}, and what does not fit is tiled and spilled. ",
                  text.empty() ? "The chip's" : "; the chip's", vtcm_mb ? fmt::format("{} MB", vtcm_mb) : "about 8 MB");
  if (target.backend->is_emulator()) text += "This is the x86 emulator, thousands of times slower than an NPU. ";
  return text + "Try smaller inputs, keep_on_cpu for the nodes with the largest tensors, or backend_type=cpu.";
}

}  // namespace hb
