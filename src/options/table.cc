#include "options/table.h"

namespace hb {
namespace {

using O = Options;
constexpr std::monostate kIdle;
constexpr unsigned kQualcomm = kHtp | kAdreno | kOtherBackend, kCompilesBinaries = kHtp | kAdreno;

constexpr std::string_view kNotPassedOn = "It is unsupported: Hexbridge does not pass this setting to the backend.";
constexpr std::string_view kNoSplitting =
    "Graph splitting is unsupported, since Qualcomm has replaced the setting that its headers of 2.48 publish.";
constexpr std::string_view kNoDlc = "DLC files are unsupported. `dump_json_qnn_graph` writes the graph as JSON.";
constexpr std::string_view kNoGenie = "Genie is unsupported.";
constexpr std::string_view kNoBackupSharing =
    "Sharing the VTCM backup buffer is unsupported. `enable_htp_spill_fill_buffer` shares the scratch memory.";

}  // namespace

OneOf PerformanceModes() {
  return {{"default", "burst", "balanced", "low_balanced", "high_performance", "sustained_high_performance",
           "power_saver", "low_power_saver", "high_power_saver", "extreme_power_saver"}};
}

const std::vector<Row<Options>>& ProviderRows() {
  static const std::vector<Row<Options>> rows = {
      {"backend_type", &O::backend_type, OneOf{{"cpu", "gpu", "htp", "npu", "saver", "ir", "genie"}}, "",
       "Chooses the backend. `htp` and `npu` both mean the NPU. If no backend is named, the session uses the device "
       "that was selected. Failing that, it uses a real NPU if one opens, and otherwise our CPU backend. `ir` and "
       "`genie` are refused as unsupported."},
      {"backend_path", &O::backend_path, PathText("a path or a library name"), "",
       "Chooses the backend by its library. A bare name may be spelled as on any platform, such as `QnnHtp.dll` or "
       "`libQnnHtp.so`. `QnnCpu` means our CPU backend."},
      {"skip_qnn_version_check", &O::skip_qnn_version_check, Flag{}, "0",
       "Accepts a backend that is older than the oldest that we test, and a binary from a newer SDK.", kQualcomm},
      {"device_id", &O::device_id, Range{0, 255}, "0", "Chooses among several NPUs or OpenCL devices.", kHtp | kOwnGpu},
      {"soc_model", &O::soc_model, Text{"SoC numbers or chip names, separated by commas"}, "",
       "Names the [chip](compiling.md#chips) to compile for, as in `57`, `SM8650`, `X Elite`, `X1E-80-100` or `v75`. "
       "The default is the chip that is present, or the X Elite (60) if there is none. On x86-64 you may list several, "
       "and a context model is then compiled for each.",
       kHtp},
      {"htp_arch", &O::htp_arch, Text{"68, 69, 73, 75, 79, 81 or 85; several are separated by commas"}, "",
       "Names the NPU's architecture. Without `soc_model`, a chip of that architecture is picked.", kHtp},
      {"vtcm_mb", &O::vtcm_mb, Text{"megabytes: one number, or one for each chip"}, "0",
       "Limits the on-chip memory that a graph may use. 0 allows all of it.", kHtp},
      {"htp_graph_finalization_optimization_mode", &O::htp_graph_finalization_optimization_mode, Range{0, 3}, "0",
       "Sets how hard Qualcomm's compiler optimises. With 0, Hexbridge chooses the level.", kHtp},
      {"htp_num_cores", &O::htp_num_cores, Range{0, 4}, "0",
       "Sets how many NPU cores to compile for. 0 means the chip's default.", kHtp},
      {"enable_htp_fp16_precision", &O::enable_htp_fp16_precision, Flag{}, "1",
       "Changes nothing, because the NPU always computes floats in fp16. Setting it to 0 gives a warning.", kHtp},
      {"htp_performance_mode", &O::htp_performance_mode, PerformanceModes(), "default",
       "Asks for the NPU's clocks and voltage while the session lives. QNN calls this request a vote.", kHtp},
      {"rpc_control_latency", &O::rpc_control_latency, Range{0, UINT32_MAX}, "0",
       "Asks for this latency of calls to the NPU, in microseconds. 0 makes no request.", kHtp},
      {"qnn_context_priority", &O::qnn_context_priority,
       OneOf{{"low", "normal_low", "normal", "normal_high", "high", "high_plus", "critical", "critical_plus"}},
       "normal", "Sets the session's scheduling priority. The system may treat a priority above `normal` as `normal`.",
       kHtp},
      {"enable_htp_shared_memory_allocator", &O::enable_htp_shared_memory_allocator, Flag{}, "0",
       "Offers the allocator `QnnHtpShared`, whose tensors reach the NPU without a copy.", kHtp},
      {"enable_htp_spill_fill_buffer", &O::enable_htp_spill_fill_buffer, Flag{}, "0",
       "Records in a context model how much scratch memory each binary needs. The model's binaries then share one "
       "scratch buffer when they are loaded. To share it between sessions too, load them with "
       "`ep.share_ep_contexts=1`.",
       kHtp},
      {"extended_udma", &O::extended_udma, Flag{}, "0", "Addresses weights with 64 bits. It needs v81 or later.", kHtp},
      {"htp_reused_io_limit_mb", &O::htp_reused_io_limit_mb, Range{0, 1 << 20}, "0",
       "States the most shared memory that a context's inputs and outputs use at one time, so that a real NPU reserves "
       "no more. With 0, it reserves room for all of them.",
       kHtp},
      {"op_packages", &O::op_packages, Text{"`OpType:path:symbol[:target]`, separated by commas"}, "",
       "Registers op packages with the backend, for context models that use them.", kQualcomm},
      {"gpu_precision", &O::gpu_precision, OneOf{{"fp32", "fp16"}}, "fp32",
       "With `fp16`, floats are computed in half precision where the GPU can.", kOwnGpu | kAdreno},

      {"verify", &O::verify, OneOf{{"on", "strict", "off"}}, "on",
       "[Checks the answers](checked-answers.md) of the NPU, and of a GPU in fp16. With `on`, nodes that would give a "
       "wrong answer move to our CPU backend. With `strict`, the run fails instead.",
       kHtp | kOwnGpu | kAdreno},
      {"offload_graph_io_quantization", &O::offload_graph_io_quantization, Flag{}, "0",
       "Leaves the QuantizeLinear of each input and the DequantizeLinear of each output to ONNX Runtime, unless CPU "
       "fallback is disabled."},
      {"op_affinity", &O::op_affinity, PathText("the path of a JSON file"), "",
       "Places nodes as the file says. Its object `op_type` maps operator types, and `op_name` maps node names, to "
       "`cpu` or to the session's backend."},
      {"keep_on_cpu", &O::keep_on_cpu, Text{"node names or operator types, separated by commas"}, "",
       "Leaves these nodes to ONNX Runtime's CPU provider."},
      {"disable_rewrites", &O::disable_rewrites, Text{"names separated by commas, or `all`"}, "",
       "Turns these optional [rewrites](npu-rewrites.md#turning-rewrites-off) off. `all` means every optional one. "
       "Those that a right answer depends on stay on."},
      {"npu_rewrites", &O::npu_rewrites, Flag{}, "",
       "Turns the [rewrites for the NPU](npu-rewrites.md#for-the-npu) on or off. By default only the NPU gets them. "
       "Set it to 1 on our CPU backend to check them at full precision and speed."},
      {"tune_s", &O::tune_s, Seconds{}, "0",
       "[Searches](npu-rewrites.md#tuning) this long for the layout and compiler settings that make the model fastest. "
       "The choice is cached.",
       kHtp},

      {"shapes", &O::shapes,
       Text{"`input_ids=1x128` or `batch=1,length=128`; several sets are separated by semicolons"}, "",
       "Compiles a dynamic model for [these shapes](shapes.md#declaring-shapes) when the session is created. A context "
       "model holds each of them."},
      {"shape_buckets", &O::shape_buckets, Text{"`length:64,128,384`; several dimensions are separated by semicolons"},
       "",
       "Pads the named dimension to [these capacities](shapes.md#buckets), in place of the default ones. A context "
       "model holds each of them."},
      {"decoder_sizes", &O::decoder_sizes, Text{"`1024,4096`, optionally followed by `;batch:1,4` or `;source:1500`"},
       "",
       "Gives a [decoder's](language-models.md) cache these capacities, in place of the default ones. For each "
       "capacity, a context model holds one graph for a token and one for a chunk of the prompt."},
      {"max_cached_shapes", &O::max_cached_shapes, Range{1, 1'000'000}, "16",
       "Limits how many shapes of one graph stay compiled. The one that was used longest ago is dropped first. On "
       "Qualcomm's backends each shape has its own copy of the weights, so a large graph gets a lower default: as many "
       "copies as fit in 4 GB, but at least 2."},

      {"wait_for_npu", &O::wait_for_npu, Flag{}, "0",
       "With 1, a run at a [new shape](shapes.md#no-stall) waits for the compiler. With 0, our CPU backend answers "
       "until the compile ends. A run always waits if CPU fallback is disabled, or if the compiler runs in the "
       "application's process."},
      {"compile_in_process", &O::compile_in_process, Flag{}, "0",
       "Runs Qualcomm's compiler in the application's process. A crash of the compiler then ends the application, and "
       "`compile_timeout_s` cannot stop it.",
       kCompilesBinaries},
      {"compile_timeout_s", &O::compile_timeout_s, Seconds{}, "1800",
       "Limits the time of one compile. 0 means no limit.", kCompilesBinaries},
      {"run_timeout_s", &O::run_timeout_s, Seconds{}, "",
       "Limits the time of one run of a graph. 0 means no limit. The default is 120 on a real NPU, and no limit "
       "elsewhere."},
      {"progress_after_s", &O::progress_after_s, Seconds{}, "10",
       "Logs a line when a compile or a run has lasted this long, and again each time that the time doubles. 0 turns "
       "these lines off."},
      {"cache_dir", &O::cache_dir, PathText("a folder, or `off`"), "",
       "Names the folder of [the cache](compiling.md#the-cache) of compiled graphs. The default is the variable "
       "`HEXBRIDGE_CACHE_DIR` or, if that is not set, the user's cache folder.",
       kCompilesBinaries | kOwnGpu},
      {"cache_limit_mb", &O::cache_limit_mb, Range{1, 1 << 30}, "4096", "Limits the size of the cache.",
       kCompilesBinaries},
      {"context_limit_mb", &O::context_limit_mb, Range{1, 1 << 20}, "2048",
       "Limits the weights in one binary. A [larger model](compiling.md#large-models) is cut into several binaries, "
       "each of which is compiled by itself.",
       kHtp},
      {"enable_htp_prepare_only", &O::enable_htp_prepare_only, Flag{}, "0",
       "Compiles the model, for a context model or a report, but does not load it. The session cannot run."},
      {"enable_htp_prepare_and_load", &O::enable_htp_prepare_and_load, Flag{}, "0",
       "Changes nothing, because every session on Qualcomm's backends compiles to a binary and then loads it.",
       kCompilesBinaries},
      {"dry_run", &O::dry_run, Flag{}, "0",
       "Compiles and reports each graph that a run needs, but our CPU backend answers. `hexbridge check` uses it to "
       "reach the shapes that the data decides."},
      {"share_weights", &O::share_weights, Flag{}, "0",
       "Lets the shapes in a context model share one copy of the weights. It needs x86-64 Linux to compile, and a chip "
       "of v73 or later. Such a binary loads only on a real NPU.",
       kHtp, "ep.context_enable"},

      {"profiling_level", &O::profiling_level, OneOf{{"off", "basic", "detailed", "optrace"}}, "off",
       "Sets how much timing the backend [records](profiling.md#the-csv-file). `optrace` records the same as "
       "`detailed`."},
      {"profiling_file_path", &O::profiling_file_path, PathText("a path"), "",
       "Names the CSV file that events are appended to. The default is `qnn_profile.csv`.", kAnyBackend,
       "profiling_level"},
      {"print_after_pass", &O::print_after_pass, Text{"names separated by commas, or `all`"}, "",
       "Logs each graph after these [passes](architecture.md#passes), as it is compiled."},
      {"report_path", &O::report_path, PathText("a path"), "",
       "Writes a [report](commands.md#the-report) in JSON. It says what runs where, what was refused and why, and what "
       "was rewritten, and gives the compiler's estimates."},
      {"enable_framework_op_trace", &O::enable_framework_op_trace, Flag{}, "0",
       "Writes `qnn_op_trace.json`, which maps QNN operators to ONNX nodes, and adds a column to a detailed profile."},
      {"framework_op_trace_dir", &O::framework_op_trace_dir, PathText("a folder"), ".",
       "Names the folder for `qnn_op_trace.json`.", kAnyBackend, "enable_framework_op_trace"},
      {"dump_json_qnn_graph", &O::dump_json_qnn_graph, Flag{}, "0", "Writes each QNN graph as JSON."},
      {"json_qnn_graph_dir", &O::json_qnn_graph_dir, PathText("a folder"), ".",
       "Names the folder for the files of `dump_json_qnn_graph`.", kAnyBackend, "dump_json_qnn_graph"},
      {"dump_qnn_ep_input_graph", &O::dump_qnn_ep_input_graph, Flag{}, "0",
       "Writes the graph that ONNX Runtime handed over as JSON, without its weights."},
      {"dump_qnn_ep_input_graph_dir", &O::dump_qnn_ep_input_graph_dir, PathText("a folder"), ".",
       "Names the folder for the file of `dump_qnn_ep_input_graph`.", kAnyBackend, "dump_qnn_ep_input_graph"},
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
       "Leaves no node to ONNX Runtime's CPU provider. If the backend refuses a node, the session fails and names it. "
       "Nodes that the NPU would get wrong still [move to our CPU backend](checked-answers.md)."},
      {"session.intra_op.allow_spinning", &O::allow_spinning, Flag{}, "1",
       "Lets a thread of our CPU backend spin while it waits for the others, as it does for ONNX Runtime's own "
       "operators. With `0` it [sleeps at once](cpu-backend.md#threads-and-memory), which saves power and costs some "
       "speed."},
      {"ep.context_enable", &O::context_enable, Flag{}, "0",
       "Writes a [context model](compiling.md#context-models) when the session is created."},
      {"ep.context_file_path", &O::context_file_path, PathText("a path"), "",
       "Names the context model to write. The default is `<model>_ctx.onnx`. When you load a context model from bytes, "
       "set this to the model's path, so that its binary can be found."},
      {"ep.context_embed_mode", &O::context_embed_mode, Flag{}, "0", "Puts the binary inside the model.", kAnyBackend,
       "ep.context_enable"},
      {"ep.context_node_name_prefix", &O::context_node_name_prefix, Text{"text"}, "",
       "Puts this text at the start of each EPContext node's `partition_name`. ONNX Runtime names the nodes "
       "themselves.",
       kAnyBackend, "ep.context_enable"},
      {"ep.share_ep_contexts", &O::share_ep_contexts, Flag{}, "0",
       "Groups the sessions that set it. When they save, they compile into one binary with shared weights. When they "
       "load, they use one context."},
      {"ep.stop_share_ep_contexts", &O::stop_share_ep_contexts, Flag{}, "0",
       "Marks the last session of the group, which writes the binary.", kAnyBackend, "ep.share_ep_contexts"},
  };
  return rows;
}

const std::vector<Row<RunOptions>>& RunRows() {
  static const std::vector<Row<RunOptions>> rows = {
      {"qnn.htp_perf_mode", &RunOptions::perf_mode, PerformanceModes(), "", "Sets the performance mode for this run.",
       kHtp},
      {"qnn.perf_mode", &RunOptions::other_perf_mode, PerformanceModes(), "", "Means the same as `qnn.htp_perf_mode`.",
       kHtp},
      {"qnn.htp_perf_mode_post_run", &RunOptions::perf_mode_post_run, PerformanceModes(), "",
       "Sets the performance mode after this run. Without it, the session's own mode returns.", kHtp},
      {"qnn.rpc_control_latency", &RunOptions::rpc_control_latency, Range{0, UINT32_MAX}, "",
       "Asks for this latency of calls to the NPU, in microseconds.", kHtp},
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
       "Replaces the session's performance mode. `default` restores it.", kHtp},
      {"kvcache_rewind", kIdle, Flag{}, "", kNoGenie},
  };
  return rows;
}

}  // namespace hb
