#include "session/settings.h"

namespace hb {
namespace {

// The names that `option` lists, out of `known`. "all" stands for every one.
std::set<std::string, std::less<>> ParseNames(std::string_view option, std::string_view text,
                                              const std::vector<std::string_view>& known) {
  std::set<std::string, std::less<>> names;
  for (const std::string& name : Split(Lowercase(text), ',')) {
    if (name == "all") return {known.begin(), known.end()};
    if (std::find(known.begin(), known.end(), name) == known.end()) {
      Fail<InvalidArgument>("The option {} cannot hold '{}': the nearest is {}, and the choices are all, {}.", option,
                            name, Nearest(name, known), Enumerate({known.begin(), known.end()}, SIZE_MAX));
    }
    names.insert(name);
  }
  return names;
}

// A real NPU can hang for good, so it has a limit by default. The emulator is only slow.
double RunTimeout(const Options& options, const Target& target) {
  if (options.given.contains("run_timeout_s")) return options.run_timeout_s;
  return target.has_chips && !target.backend->is_emulator() ? 120 : 0;
}

VerifyMode VerifyModeOf(const Options& options, const Target& target, const Logger& log) {
  if (options.verify == "off" || !target.computes_in_fp16() || !target.has_real_outputs) return VerifyMode::kOff;
  try {
    CpuTarget();
  } catch (const Error& error) {
    if (options.verify == "strict") throw;
    log.Warn("The answers are not checked, so they may be wrong: that takes our CPU backend. {}", error.what());
    return VerifyMode::kOff;
  }
  return options.verify == "strict" ? VerifyMode::kStrict : VerifyMode::kOn;
}

}  // namespace

SessionSettings ReadSettings(const Options& options, const std::string& model_name, bool is_watched,
                             const Target& target, const Logger& log) {
  const auto disabled_rewrites = ParseNames("disable_rewrites", options.disable_rewrites, RewriteNames());
  const VerifyMode verify = VerifyModeOf(options, target, log);
  return {.verify = verify,
          .dry_run = options.dry_run,
          .partition = {.op_affinity = options.op_affinity,
                        .keep_on_cpu = options.keep_on_cpu,
                        .shapes = options.shapes,
                        .shape_buckets = options.shape_buckets,
                        .offload_graph_io_quantization = options.offload_graph_io_quantization,
                        .disable_cpu_ep_fallback = options.disable_cpu_ep_fallback,
                        .writes_context_model = options.context_enable,
                        .disabled_rewrites = disabled_rewrites},
          .compile = {.disabled_rewrites = disabled_rewrites,
                      .printed_passes = ParseNames("print_after_pass", options.print_after_pass, PassNames()),
                      .disable_cpu_ep_fallback = options.disable_cpu_ep_fallback,
                      .compile_in_process = options.compile_in_process,
                      .share_weights = options.share_weights,
                      .compile_timeout_s = options.compile_timeout_s,
                      .tune_s = options.tune_s,
                      .is_timeout_given = options.given.contains("compile_timeout_s"),
                      .is_level_given = options.htp_graph_finalization_optimization_mode != 0,
                      .has_guards = verify != VerifyMode::kOff,
                      .is_reported = is_watched || !options.report_path.empty(),
                      .cache_folder = CacheFolder(options),
                      .cache_limit_bytes = static_cast<uint64_t>(options.cache_limit_mb) << 20,
                      .context_limit_bytes = static_cast<uint64_t>(options.context_limit_mb) << 20,
                      .model_name = model_name},
          .run = {.run_timeout_s = RunTimeout(options, target),
                  .checks_guards = options.verify != "off" && target.has_real_outputs},
          .ep_context = {.context_file_path = options.context_file_path,
                         .context_node_name_prefix = options.context_node_name_prefix,
                         .context_embed_mode = options.context_embed_mode,
                         .share_ep_contexts = options.share_ep_contexts,
                         .stop_share_ep_contexts = options.stop_share_ep_contexts,
                         .enable_htp_prepare_only = options.enable_htp_prepare_only,
                         .enable_htp_spill_fill_buffer = options.enable_htp_spill_fill_buffer,
                         .skip_qnn_version_check = options.skip_qnn_version_check,
                         .disable_cpu_ep_fallback = options.disable_cpu_ep_fallback}};
}

}  // namespace hb
