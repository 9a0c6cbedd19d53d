// Everything that a user can set. table.cc describes each option, and docs/options.md is made from it.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/log.h"
#include "options/chips.h"

namespace hb {

// The kinds of backend. They are bits, so that a set of them can say where an option has an effect.
enum BackendKind : unsigned { kOwnCpu = 1, kOwnGpu = 2, kHtp = 4, kAdreno = 8, kOtherBackend = 16, kAnyBackend = 31 };

// A set of BackendKind bits in words: "the CPU backend and the NPU (HTP)".
std::string DescribeBackends(unsigned backends);

// The parsed options of a session. Choices are in lower case, as the table writes them.
struct Options {
  std::string backend_type, backend_path, qnn_saver_path;
  bool skip_qnn_version_check;
  int64_t device_id;

  std::string soc_model, htp_arch, vtcm_mb;
  std::string htp_performance_mode, qnn_context_priority, op_packages;
  int64_t rpc_control_latency, htp_graph_finalization_optimization_mode, htp_num_cores, htp_reused_io_limit_mb;
  bool enable_htp_fp16_precision, enable_htp_spill_fill_buffer, enable_htp_shared_memory_allocator, extended_udma;
  std::string gpu_precision;

  std::string verify;
  bool offload_graph_io_quantization, npu_rewrites;
  std::string op_affinity, keep_on_cpu, disable_rewrites;

  std::string shapes, shape_buckets, decoder_sizes;
  int64_t max_cached_shapes;

  bool wait_for_npu, compile_in_process;
  double compile_timeout_s, run_timeout_s, progress_after_s, tune_s;
  std::string cache_dir;
  int64_t cache_limit_mb, context_limit_mb;
  bool enable_htp_prepare_only, enable_htp_prepare_and_load, dry_run, share_weights;

  std::string profiling_level, profiling_file_path, report_path, print_after_pass;
  bool enable_framework_op_trace, dump_json_qnn_graph, dump_qnn_ep_input_graph;
  std::string framework_op_trace_dir, json_qnn_graph_dir, dump_qnn_ep_input_graph_dir;

  // Session keys.
  bool disable_cpu_ep_fallback, context_enable, context_embed_mode, share_ep_contexts, stop_share_ep_contexts;
  bool allow_spinning;
  std::string context_file_path, context_node_name_prefix;

  // From soc_model, htp_arch and vtcm_mb. Empty if no chip is named.
  std::vector<Chip> chips;
  // The options that the user set, with their values.
  std::map<std::string, std::string, std::less<>> given;
};

using Entries = std::map<std::string, std::string>;

// Parses a session's options. `entries` are all its config entries, and the provider options are those that start with
// one of `prefixes`. A bad value throws InvalidArgument, and an unknown or misplaced key gets a warning.
Options ParseOptions(const Entries& entries, const std::vector<std::string>& prefixes, const Logger& log);
// Warns of each option that was set and can have no effect on this backend or with these other options.
void WarnOfIdleOptions(const Options& options, BackendKind backend, const Logger& log);
// The vtcm_mb that was asked for this place in Options::chips; 0 for all that the chip has. Throws InvalidArgument if
// `chip` has less.
int VtcmFor(const Options& options, size_t place, const Chip& chip);

// What one run, or SetEpDynamicOptions, asks for.
struct RunOptions {
  std::string perf_mode, other_perf_mode, perf_mode_post_run, workload_type, lora_config;
  int64_t rpc_control_latency = -1;
};
// ONNX Runtime cannot list a run's config entries, so `find` looks one up by its key, and returns null if it is unset.
RunOptions ParseRunOptions(const std::function<const char*(const char* key)>& find);
RunOptions ParseDynamicOptions(const Entries& entries, const Logger& log);

// The text of docs/options.md.
std::string OptionsPage();

}  // namespace hb
