#include "options/table.h"

namespace hb {
namespace {

using O = Options;
constexpr std::monostate kIdle;
constexpr unsigned kQualcomm = kHtp | kAdreno | kOtherBackend, kCompilesBinaries = kHtp | kAdreno;

OneOf PerformanceModes() {
  return {{"default", "burst", "balanced", "low_balanced", "high_performance", "sustained_high_performance",
           "power_saver", "low_power_saver", "high_power_saver", "extreme_power_saver"}};
}

constexpr std::string_view kNotPassedOn = "It is unsupported: Hexbridge does not pass this setting to the backend.";
constexpr std::string_view kNoSplitting =
    "Graph splitting is unsupported, since Qualcomm has replaced the setting that its headers of 2.48 publish.";
constexpr std::string_view kNoDlc = "DLC files are unsupported. `dump_json_qnn_graph` writes the graph as JSON.";
constexpr std::string_view kNoGenie = "Genie is unsupported.";
constexpr std::string_view kNoBackupSharing =
    "Sharing the VTCM backup buffer is unsupported. `enable_htp_spill_fill_buffer` shares the scratch memory.";

}  // namespace

const std::vector<Row<Options>>& ProviderRows() {
  static const std::vector<Row<Options>> rows = {
      {"backend_type", &O::backend_type, OneOf{{"cpu", "gpu", "htp", "npu", "saver", "ir", "genie"}}, "",
       "The backend; `npu` means `htp`. With none named: the device that was selected, else a real NPU if there is "
       "one that opens, else the CPU. `ir` and `genie` are refused as unsupported."},
      {"backend_path", &O::backend_path, PathText("a path or a library name"), "",
       "The backend's library. A bare name may have any platform's spelling, and `QnnCpu` means our CPU backend."},
      {"skip_qnn_version_check", &O::skip_qnn_version_check, Flag{}, "0",
       "Accepts a backend that is older than the oldest that we test, and a binary from a newer SDK.", kQualcomm},
      {"device_id", &O::device_id, Range{0, 255}, "0", "Which NPU or OpenCL device.", kHtp | kOwnGpu},
      {"soc_model", &O::soc_model, Text{"SoC numbers or chip names, with commas"}, "",
       "The [chip](compiling.md#chips) to compile for: `57`, `SM8650`, `X Elite`, `X1E-80-100` or `v75`. The default "
       "is "
       "the chip that is present, else 60. On x86-64, a context model is compiled for each chip of a list.",
       kHtp},
      {"htp_arch", &O::htp_arch, Text{"68, 69, 73, 75, 79, 81 or 85, with commas"}, "",
       "The NPU's architecture. Alone, it picks a chip that has it.", kHtp},
      {"vtcm_mb", &O::vtcm_mb, Text{"megabytes, one or one for each chip"}, "0",
       "The on-chip memory that graphs may use; 0 is all of it.", kHtp},
      {"htp_graph_finalization_optimization_mode", &O::htp_graph_finalization_optimization_mode, Range{0, 3}, "0",
       "How hard Qualcomm's compiler tries; 0 leaves the choice to us.", kHtp},
      {"htp_num_cores", &O::htp_num_cores, Range{0, 4}, "0", "The NPU cores to compile for; 0 is the chip's default.",
       kHtp},
      {"enable_htp_fp16_precision", &O::enable_htp_fp16_precision, Flag{}, "1",
       "The NPU computes floats as fp16 either way, so 0 gets a warning.", kHtp},
      {"htp_performance_mode", &O::htp_performance_mode, PerformanceModes(), "default",
       "The session's vote for the NPU's clocks and voltage.", kHtp},
      {"rpc_control_latency", &O::rpc_control_latency, Range{0, UINT32_MAX}, "0",
       "The latency to ask of calls to the NPU, in microseconds; 0 asks for none.", kHtp},
      {"qnn_context_priority", &O::qnn_context_priority,
       OneOf{{"low", "normal_low", "normal", "normal_high", "high", "high_plus", "critical", "critical_plus"}},
       "normal", "The scheduling priority. The system may treat one above `normal` as `normal`.", kHtp},
      {"enable_htp_shared_memory_allocator", &O::enable_htp_shared_memory_allocator, Flag{}, "0",
       "Tensors from the allocator `QnnHtpShared` reach the NPU without a copy.", kHtp},
      {"enable_htp_spill_fill_buffer", &O::enable_htp_spill_fill_buffer, Flag{}, "0",
       "Records a context's scratch size when saving. The binaries of one model that have such sizes share one scratch "
       "buffer. With `ep.share_ep_contexts` too at load, sessions share it.",
       kHtp},
      {"extended_udma", &O::extended_udma, Flag{}, "0", "64-bit addressing of weights, from v81.", kHtp},
      {"htp_reused_io_limit_mb", &O::htp_reused_io_limit_mb, Range{0, 1 << 20}, "0",
       "The most shared memory that a context's inputs and outputs use at once, so that a real NPU reserves no more; 0 "
       "assumes all of them.",
       kHtp},
      {"op_packages", &O::op_packages, Text{"`OpType:path:symbol[:target]`, with commas"}, "",
       "Registers op packages with the backend, for context models that use them.", kQualcomm},
      {"gpu_precision", &O::gpu_precision, OneOf{{"fp32", "fp16"}}, "fp32",
       "With `fp16`, floats are computed in half precision where the GPU can.", kOwnGpu | kAdreno},

      {"verify", &O::verify, OneOf{{"on", "strict", "off"}}, "on",
       "[Checks the answers](checked-answers.md) of the NPU, and of a GPU in fp16. With `on`, what would be wrong "
       "moves "
       "to the host. With `strict`, the run fails instead.",
       kHtp | kOwnGpu | kAdreno},
      {"offload_graph_io_quantization", &O::offload_graph_io_quantization, Flag{}, "0",
       "Leaves the QuantizeLinear of each input and the DequantizeLinear of each output to ONNX Runtime, unless CPU "
       "fallback is disabled."},
      {"op_affinity", &O::op_affinity, PathText("the path of a JSON file"), "",
       "Its objects `op_type` and `op_name` map operators and nodes to `cpu` or to the session's backend."},
      {"keep_on_cpu", &O::keep_on_cpu, Text{"node names or operator types, with commas"}, "",
       "Leaves these nodes to ONNX Runtime's CPU provider."},
      {"disable_rewrites", &O::disable_rewrites, Text{"names with commas, or `all`"}, "",
       "Turns optional graph rewrites off."},
      {"npu_rewrites", &O::npu_rewrites, Flag{}, "",
       "Whether the rewrites for the NPU apply. The default is on HTP alone; 1 on the CPU backend checks them at full "
       "precision and speed."},
      {"tune_s", &O::tune_s, Seconds{}, "0",
       "How long to search for the layout and compiler settings that make the model fastest. The choice is cached.",
       kHtp},

      {"shapes", &O::shapes, Text{"`input_ids=1x128` or `batch=1,length=128`; sets with semicolons"}, "",
       "Shapes of a dynamic model to compile when the session is created, and to save in a context model."},
      {"shape_buckets", &O::shape_buckets, Text{"`length:64,128,384`; dimensions with semicolons"}, "",
       "The capacities that the named dimension is padded to, in place of the default ones. A context model holds "
       "each."},
      {"decoder_sizes", &O::decoder_sizes, Text{"`1024,4096`; then `;batch:1,4` or `;source:1500` if need be"}, "",
       "The capacities of a [decoder's](language-models.md) cache, in place of the default ones. A context model holds "
       "a graph for a token and one for a chunk of the prompt at each."},
      {"max_cached_shapes", &O::max_cached_shapes, Range{1, 1'000'000}, "16",
       "How many shapes of one graph stay compiled. The one that was used longest ago goes first. On Qualcomm's "
       "backends the default is lower for a large graph: "
       "as many as have 4 GB of its weights between them, and at least 2."},

      {"wait_for_npu", &O::wait_for_npu, Flag{}, "0",
       "A run at a [new shape](shapes.md) waits for the compiler. Otherwise our CPU backend answers meanwhile, unless "
       "CPU "
       "fallback is disabled or the compiler runs in process."},
      {"compile_in_process", &O::compile_in_process, Flag{}, "0",
       "Runs Qualcomm's compiler inside the application, where a crash ends it and no time limit holds.",
       kCompilesBinaries},
      {"compile_timeout_s", &O::compile_timeout_s, Seconds{}, "1800", "The limit for one compile; 0 is none.",
       kCompilesBinaries},
      {"run_timeout_s", &O::run_timeout_s, Seconds{}, "",
       "The limit for one run of a graph; 0 is none. The default is 120 on a real NPU, and none elsewhere."},
      {"progress_after_s", &O::progress_after_s, Seconds{}, "10",
       "A compile or a run that lasts this long says so, and again at each doubling; 0 is never."},
      {"cache_dir", &O::cache_dir, PathText("a folder, or `off`"), "",
       "Where compiled graphs are kept. The default is `HEXBRIDGE_CACHE_DIR`, else the user's cache folder.",
       kCompilesBinaries | kOwnGpu},
      {"cache_limit_mb", &O::cache_limit_mb, Range{1, 1 << 30}, "4096", "The size of the cache.", kCompilesBinaries},
      {"context_limit_mb", &O::context_limit_mb, Range{1, 1 << 20}, "2048",
       "The most weights in one binary. A model with more is cut into several, each of which is compiled by itself.",
       kHtp},
      {"enable_htp_prepare_only", &O::enable_htp_prepare_only, Flag{}, "0",
       "Compiles for a context model or a report, and loads nothing, so runs fail."},
      {"enable_htp_prepare_and_load", &O::enable_htp_prepare_and_load, Flag{}, "0",
       "Compiles to a binary and loads that, which every session on Qualcomm's backends does.", kCompilesBinaries},
      {"dry_run", &O::dry_run, Flag{}, "0",
       "Compiles and reports each graph that a run needs, but our CPU backend answers. `hexbridge check` uses it to "
       "reach the shapes that the data decides."},
      {"share_weights", &O::share_weights, Flag{}, "0",
       "The shapes in a context model share their weights. It takes x86-64 Linux and v73 or later, and such a binary "
       "loads only on a real NPU.",
       kHtp, "ep.context_enable"},

      {"profiling_level", &O::profiling_level, OneOf{{"off", "basic", "detailed", "optrace"}}, "off",
       "How much timing the backend records. `optrace` records what `detailed` does."},
      {"profiling_file_path", &O::profiling_file_path, PathText("a path"), "",
       "The CSV file that events are appended to. The default is `qnn_profile.csv`.", kAnyBackend, "profiling_level"},
      {"print_after_pass", &O::print_after_pass, Text{"names with commas, or `all`"}, "",
       "Logs each graph after these [passes](architecture.md#passes), as it is compiled."},
      {"report_path", &O::report_path, PathText("a path"), "",
       "Writes, as JSON, what runs where, what was refused and why, what was rewritten, and the compiler's estimates."},
      {"enable_framework_op_trace", &O::enable_framework_op_trace, Flag{}, "0",
       "Writes `qnn_op_trace.json`, which maps QNN operators to ONNX nodes, and adds a column to a detailed profile."},
      {"framework_op_trace_dir", &O::framework_op_trace_dir, PathText("a folder"), ".", "Where it goes.", kAnyBackend,
       "enable_framework_op_trace"},
      {"dump_json_qnn_graph", &O::dump_json_qnn_graph, Flag{}, "0", "Writes each QNN graph as JSON."},
      {"json_qnn_graph_dir", &O::json_qnn_graph_dir, PathText("a folder"), ".", "Where they go.", kAnyBackend,
       "dump_json_qnn_graph"},
      {"dump_qnn_ep_input_graph", &O::dump_qnn_ep_input_graph, Flag{}, "0",
       "Writes the graph that ONNX Runtime handed over as JSON, without its weights."},
      {"dump_qnn_ep_input_graph_dir", &O::dump_qnn_ep_input_graph_dir, PathText("a folder"), ".", "Where it goes.",
       kAnyBackend, "dump_qnn_ep_input_graph"},
      {"qnn_saver_path", &O::qnn_saver_path, PathText("a path or a library name"), "",
       "Builds and runs graphs on Qualcomm's Saver, which records the calls. Outputs are not real."},

      {"htp_bf16_enable", kIdle, Flag{}, "0", kNotPassedOn},
      {"enable_htp_fp16_clamp_overflow", kIdle, Flag{}, "0", kNotPassedOn},
      {"enable_htp_graph_splitting", kIdle, Flag{}, "0", kNoSplitting},
      {"htp_graph_splitting_num_prepare_threads", kIdle, Range{0, 1024}, "", kNoSplitting},
      {"enable_htp_matmul_lut", kIdle, Flag{}, "", kNotPassedOn},
      {"enable_htp_cross_device_prepare", kIdle, Flag{}, "0",
       "A device compiles only for its own chip. Compile for another on an x86-64 PC."},
      {"enable_htp_persistent_buffer", kIdle, Flag{}, "0", kNotPassedOn},
      {"enable_block_quant_weight_optimization", kIdle, Flag{}, "0", kNotPassedOn},
      {"enable_dx12_shared_memory_allocator", kIdle, Flag{}, "0", kNotPassedOn},
      {"htp_share_resource_optimization", kIdle, Flag{}, "0", kNoBackupSharing},
      {"enable_vtcm_backup_buffer_sharing", kIdle, Flag{}, "0", kNoBackupSharing},
      {"enable_htp_monolithic_lstm", kIdle, Flag{}, "0", "An LSTM is always unrolled into its time steps."},
      {"disable_file_mapped_weights", kIdle, Flag{}, "", "Binaries are always read whole, to verify their checksum."},
      {"num_graph_prepare_threads", kIdle, Range{1, 1024}, "", "Qualcomm's compiler takes one graph at a time."},
      {"dump_qnn_ir_dlc", kIdle, Flag{}, "0", kNoDlc},
      {"dump_qnn_ir_dlc_dir", kIdle, Text{"a folder"}, "", kNoDlc},
      {"qnn_ir_backend_path", kIdle, Text{"a path"}, "", kNoDlc},
      {"skip_backend_op_validation", kIdle, Flag{}, "0", kNoDlc},
      {"genie_log_level", kIdle, OneOf{{"error", "warn", "info", "verbose"}}, "", kNoGenie},
      {"ep_select_backend_path", kIdle, Text{"a path"}, "", "`backend_path` names the library."},
  };
  return rows;
}

const std::vector<Row<Options>>& SessionRows() {
  static const std::vector<Row<Options>> rows = {
      {"session.disable_cpu_ep_fallback", &O::disable_cpu_ep_fallback, Flag{}, "0",
       "Every operator must run on the backend. Otherwise the session fails, and names the nodes."},
      {"ep.context_enable", &O::context_enable, Flag{}, "0", "Writes a context model when the session is created."},
      {"ep.context_file_path", &O::context_file_path, PathText("a path"), "",
       "Where it goes; the default is `<model>_ctx.onnx`. For a context model that is loaded from bytes, the path "
       "that its binary is found from."},
      {"ep.context_embed_mode", &O::context_embed_mode, Flag{}, "0", "Puts the binary inside the model.", kAnyBackend,
       "ep.context_enable"},
      {"ep.context_node_name_prefix", &O::context_node_name_prefix, Text{"text"}, "",
       "Starts the `partition_name` of each EPContext node. ONNX Runtime names the nodes themselves.", kAnyBackend,
       "ep.context_enable"},
      {"ep.share_ep_contexts", &O::share_ep_contexts, Flag{}, "0",
       "Sessions compile into one binary with shared weights, or load one context between them."},
      {"ep.stop_share_ep_contexts", &O::stop_share_ep_contexts, Flag{}, "0",
       "Marks the last session of the group, which writes the binary.", kAnyBackend, "ep.share_ep_contexts"},
  };
  return rows;
}

const std::vector<Row<RunOptions>>& RunRows() {
  static const std::vector<Row<RunOptions>> rows = {
      {"qnn.htp_perf_mode", &RunOptions::perf_mode, PerformanceModes(), "", "The power vote for this run.", kHtp},
      {"qnn.perf_mode", &RunOptions::other_perf_mode, PerformanceModes(), "", "Another spelling of it.", kHtp},
      {"qnn.htp_perf_mode_post_run", &RunOptions::perf_mode_post_run, PerformanceModes(), "",
       "The vote after this run. Without it, the session's own returns.", kHtp},
      {"qnn.rpc_control_latency", &RunOptions::rpc_control_latency, Range{0, UINT32_MAX}, "",
       "The latency to ask for, in microseconds.", kHtp},
      {"qnn.lora_config", &RunOptions::lora_config, Text{"a path"}, "",
       "LoRA adapters are unsupported, so the run fails."},
      {"kvcache_rewind", kIdle, Flag{}, "", kNoGenie},
  };
  return rows;
}

const std::vector<Row<RunOptions>>& DynamicRows() {
  static const std::vector<Row<RunOptions>> rows = {
      {"ep.dynamic.workload_type", &RunOptions::workload_type, OneOf{{"default", "efficient"}}, "",
       "`efficient` lowers the priority of the session's contexts, and `default` restores it.", kHtp},
      {"ep.dynamic.qnn_htp_performance_mode", &RunOptions::perf_mode, PerformanceModes(), "",
       "Replaces the session's power vote; `default` restores it.", kHtp},
      {"kvcache_rewind", kIdle, Flag{}, "", kNoGenie},
  };
  return rows;
}

}  // namespace hb
