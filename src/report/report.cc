#include "report/report.h"

#include <atomic>

#include "report/advice.h"
#include "report/json_file.h"

namespace hb {
namespace {

// A dynamic model may bring shapes without end, so the report keeps only the latest graphs.
constexpr size_t kMaxGraphs = 64;
// The event in which HTP's compiler estimates what it writes out to DRAM between operators.
constexpr uint32_t kSpilledBytes = 2013;

constexpr JsonKind kReportKind{"a report", {"/target/backend", "/summary/nodes_on_backend", "/refused"}};
constexpr JsonKind kTraceKind{"an op trace", {"/schema_version", "/summary", "/subgraph_traces"}};
constexpr JsonKind kQnnGraphKind{"a dump of a QNN graph", {"/name", "/graph/nodes", "/graph/tensors"}};
constexpr JsonKind kInputGraphKind{"a dump of an ONNX graph", {"/inputs", "/nodes", "/values"}};

void PrepareFolder(std::string_view option, const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(PathOf(folder), error);
  if (error) Fail<InvalidArgument>("The option {} cannot be '{}': {}.", option, folder, error.message());
}

// Dumps are numbered through the process, so that sessions do not overwrite each other's. A number whose name belongs
// to another kind of file is skipped.
void WriteNumbered(const JsonKind& kind, const std::string& folder, std::string_view ending, const Json& json) {
  static std::atomic<int> count;
  Path path;
  do {
    path = PathOf(folder) / fmt::format("graph_{}{}", count++, ending);
  } while (!IsFreeFor(kind, path));
  WriteJson(kind, path, json);
}

// Writes the file that `option` asks for, and names that option if it cannot.
void WriteFor(std::string_view option, const JsonKind& kind, const Path& path, const Json& json) {
  try {
    WriteJson(kind, path, json);
  } catch (const Error& error) {
    Fail<InvalidArgument>("The option {} is unusable: {}.", option, error.what());
  }
}

Json JsonOf(const Target& target) {
  Json json = {{"backend", DescribeBackends(target.backend->kind)},
               {"library", target.backend->spec.library},
               {"build_id", target.backend->build_id},
               {"fp16", target.computes_in_fp16()}};
  if (!target.has_chips) return json;
  json.update({{"chip", target.chip.Describe()},
               {"soc_model", target.chip.soc_model},
               {"htp_arch", target.chip.arch},
               {"vtcm_mb", target.vtcm_mb()},
               {"emulator", target.backend->is_emulator()}});
  return json;
}

Json JsonOf(const Refusal& refusal) {
  const RefusalAdvice advice = AdviceFor(refusal.kind);
  return {{"reason", refusal.text}, {"remedy", advice.remedy}, {"kind", advice.name}};
}

Json JsonOf(const NamedHostPart& part, const std::string& graph, bool is_in_every_run) {
  Json json = {
      {"graph", graph}, {"nodes", part.nodes}, {"is_mend", IsMend(part.why.kind)}, {"every_run", is_in_every_run}};
  json.update(JsonOf(part.why));
  return json;
}

void AppendOnce(Json& list, Json item) {
  if (std::ranges::count(list, item) == 0) list.push_back(std::move(item));
}

Json JsonOfStage(const LoweredGraph& lowered, const Segment& segment, const Stage& stage, const qnn::Events& events) {
  Json json = {{"on_cpu", stage.on_cpu},
               {"is_host_part", stage.is_host_part},
               {"multiply_adds", stage.work.multiply_adds},
               {"operators", segment.end - segment.begin},
               {"largest_tensors", stage.largest_tensors}};
  if (segment.why_on_cpu) {
    json["nodes"] = SourcesOf(lowered.nodes[segment.begin]);
    json.update(JsonOf(*segment.why_on_cpu));
  }
  constexpr std::pair<const char*, uint32_t> kEstimates[] = {{"estimated_cycles", qnn::kEstimatedCycles},
                                                             {"estimated_us", qnn::kEstimatedMicroseconds},
                                                             {"spill_bytes", kSpilledBytes},
                                                             {"unpriced_operators", qnn::kUnpricedOperators}};
  for (const auto& [key, type] : kEstimates) {
    if (const auto value = qnn::FindEvent(events, type)) json[key] = *value;
  }
  json["events"] = Json::array();
  for (const qnn::Event& event : events)
    json["events"].push_back({{"type", event.type}, {"label", event.label}, {"value", event.value}});
  return json;
}

Json JsonOfNode(const onnx::Model& model, size_t index) {
  const onnx::Node& node = model.main.nodes[index];
  Json outputs = Json::array();
  for (const int id : node.outputs) {
    if (id >= 0) outputs.push_back(model.values[id].name);
  }
  return {{"name", node.name}, {"op_type", node.op}, {"index", index}, {"outputs", std::move(outputs)}};
}

Json JsonOf(const Tuning& tuning) {
  Json trials = Json::array();
  for (const Trial& trial : tuning.trials) {
    trials.push_back({{"candidate", trial.config.Describe()},
                      {"cost", trial.cost > 0 ? Json(trial.cost) : Json()},
                      {"seconds", trial.seconds},
                      {"refusal", trial.refusal.empty() ? Json() : Json(trial.refusal)}});
  }
  return {{"chosen", tuning.chosen.Describe()},
          {"measure", tuning.is_timed ? "microseconds" : "estimated_cycles"},
          {"stand_in_soc", tuning.proxy_soc ? Json(tuning.proxy_soc) : Json()},
          {"complete", tuning.is_complete},
          {"from_cache", tuning.from_cache},
          {"trials", trials}};
}

void Append(Json& list, Json item) {
  if (list.size() == kMaxGraphs) list.erase(0);
  list.push_back(std::move(item));
}

}  // namespace

struct Report::Documents {
  std::mutex mutex;
  Path report_file, trace_file;  // absolute, since the working folder may change while the session lives
  Json target;
  Json partitions = Json::array(), refused = Json::array(), graphs = Json::array(), traces = Json::array(),
       risks = Json::array();
  std::set<std::pair<std::string_view, std::vector<std::string>>> known_risks;
  Json host_parts = Json::array();
  bool is_npu = false;
  Work served, run;  // by the session's backend and by all, in the runs so far
  uint64_t runs = 0, written_runs = 0, comparisons = 0;
  Work taken, left;  // of one run, by the nodes that we took and by those that stay with ONNX Runtime

  // The share of all runs' multiply-adds, or of their elements if there are none.
  double Share() const {
    const auto part = [](double some, double all) { return all > 0 ? some / all : 1; };
    if (run.multiply_adds + left.multiply_adds == 0) {
      return (run.elements > 0 ? served.elements / run.elements : 0) *
             part(taken.elements, taken.elements + left.elements);
    }
    return part(served.multiply_adds, run.multiply_adds) *
           part(taken.multiply_adds, taken.multiply_adds + left.multiply_adds);
  }
};

Report::Report(const Options& options, const Target& target, const Diagnostics& diagnostics)
    : options_(options), diagnostics_(diagnostics) {
  if (options.dump_json_qnn_graph) PrepareFolder("json_qnn_graph_dir", options.json_qnn_graph_dir);
  if (options.dump_qnn_ep_input_graph)
    PrepareFolder("dump_qnn_ep_input_graph_dir", options.dump_qnn_ep_input_graph_dir);
  if (options.enable_framework_op_trace) PrepareFolder("framework_op_trace_dir", options.framework_op_trace_dir);
  if (!is_on() && !options.enable_framework_op_trace) return;
  documents_ = std::make_unique<Documents>();
  documents_->target = JsonOf(target);
  documents_->is_npu = target.has_chips;
  if (is_on()) documents_->report_file = std::filesystem::absolute(PathOf(options.report_path));
  documents_->trace_file = std::filesystem::absolute(PathOf(options.framework_op_trace_dir) / "qnn_op_trace.json");
  Write();
}

Report::~Report() = default;

void Report::AddPartitioning(const onnx::Model& model, const Sizes& sizes, const Partitioning& partitioning) {
  if (options_.dump_qnn_ep_input_graph) {
    WriteNumbered(kInputGraphKind, options_.dump_qnn_ep_input_graph_dir, "_qnn_ep_input_graph.json", JsonOf(model));
  }
  if (!documents_) return;
  const std::lock_guard lock(documents_->mutex);
  const Refusals& refusals = partitioning.refusals;
  // If no node is assigned yet, ONNX Runtime dropped our earlier answer without compiling it.
  if (!HasAssignedNodes(refusals)) documents_->partitions.clear();
  for (const std::vector<int>& group : partitioning.groups) {
    Json nodes = Json::array();
    for (const int index : group) nodes.push_back(JsonOfNode(model, index));
    documents_->partitions.push_back({{"nodes", std::move(nodes)}});
  }
  documents_->refused.clear();
  documents_->left = {};
  if (!HasAssignedNodes(refusals)) documents_->taken = {};
  const std::vector<Work> work = is_on() ? WorkOfNodes(model, sizes, refusals) : std::vector<Work>();
  for (size_t index = 0; index < work.size(); ++index) {
    if (!IsRefusedAs(refusals[index], RefusalKind::kAlreadyAssigned))
      (refusals[index] ? documents_->left : documents_->taken) += work[index];
  }
  for (size_t index = 0; index < refusals.size(); ++index) {
    const std::optional<Refusal>& refusal = refusals[index];
    if (!refusal || refusal->kind == RefusalKind::kAlreadyAssigned) continue;
    documents_->refused.emplace_back(JsonOfNode(model, index)).update(JsonOf(*refusal));
  }
}

void Report::AddGraph(const Target& target, const CompiledGraph& compiled) {
  const auto& [lowered, segments, staged, events] = compiled;
  for (size_t i = 0; options_.dump_json_qnn_graph && i < staged.graphs.size(); ++i) {
    WriteNumbered(kQnnGraphKind, options_.json_qnn_graph_dir, ".json", JsonOf(staged.graphs[i]));
  }
  if (!documents_) return;
  const std::lock_guard lock(documents_->mutex);
  Json shapes = Json::object(), stages = Json::array();
  for (size_t i = 0; i < lowered.inputs.size() && !lowered.subgraph->input_names[i].starts_with(kFeedPrefix); ++i)
    shapes[lowered.subgraph->input_names[i]] = lowered.inputs[i].type.shape;
  for (size_t i = 0; i < segments.size(); ++i)
    stages.push_back(JsonOfStage(lowered, segments[i], staged.program.stages[i], events[i]));
  for (const Risk& risk : is_on() ? FindRisks(lowered, target) : std::vector<Risk>()) {
    if (!documents_->known_risks.emplace(risk.kind, risk.nodes).second) continue;
    documents_->risks.push_back(
        {{"kind", risk.kind}, {"nodes", risk.nodes}, {"text", risk.text}, {"remedy", risk.remedy}});
  }
  for (const NamedHostPart& part : lowered.host_parts)
    AppendOnce(documents_->host_parts, JsonOf(part, lowered.subgraph->name, true));
  // A graph that has been mended, or has got probes, takes the place of what it was.
  Json& graphs = documents_->graphs;
  const std::string& name = lowered.subgraph->name;
  const auto earlier = std::ranges::find_if(graphs, [&](const Json& graph) {
    return graph["name"] == name && graph["shapes"] == shapes && graph["target"] == JsonOf(target);
  });
  if (earlier != graphs.end() && lowered.placement != Placement()) graphs.erase(earlier);
  const MemoryUse memory = MemoryOf(lowered, target);
  Append(documents_->graphs, {{"name", lowered.subgraph->name},
                              {"target", JsonOf(target)},
                              {"shapes", shapes},
                              {"rewrites", lowered.rewrites},
                              {"probes", lowered.placement.probes.size()},
                              {"memory",
                               {{"weight_bytes", memory.weights},
                                {"peak_activation_bytes", memory.peak_activations},
                                {"largest_tensor_bytes", memory.largest_tensor}}},
                              {"tuning", lowered.tuning ? JsonOf(*lowered.tuning) : Json()},
                              {"stages", stages}});
  for (size_t i = 0; options_.enable_framework_op_trace && i < staged.graphs.size(); ++i) {
    const Json graph = JsonOf(staged.graphs[i]);
    Json mappings = Json::array();
    for (const auto& [name, node] : graph["graph"]["nodes"].items()) {
      mappings.push_back({{"qnn_op", name}, {"qnn_op_type", node["type"]}, {"onnx_nodes", node["onnx_nodes"]}});
    }
    Append(documents_->traces, {{"graph_name", lowered.subgraph->name}, {"op_mappings", std::move(mappings)}});
  }
}

void Report::AddDiversion(const std::string& graph, const NamedHostPart& cause) {
  if (!documents_) return;
  const std::lock_guard lock(documents_->mutex);
  AppendOnce(documents_->host_parts, JsonOf(cause, graph, false));
}

void Report::AddRun(const Work& served, const Work& all) {
  if (!is_on()) return;
  std::unique_lock lock(documents_->mutex);
  documents_->served += served;
  documents_->run += all;
  // A process may exit with its sessions alive, so the file is kept roughly up to date.
  const bool is_due = std::has_single_bit(++documents_->runs);
  lock.unlock();
  if (is_due) Finish();
}

void Report::AddComparison() {
  if (!is_on()) return;
  const std::lock_guard lock(documents_->mutex);
  ++documents_->comparisons;
}

void Report::AddUnmeasuredRun() {
  if (!is_on()) return;
  std::unique_lock lock(documents_->mutex);
  const Work& run = documents_->run;
  const auto runs = static_cast<double>(documents_->runs);
  const Work average = runs > 0 ? Work{run.multiply_adds / runs, run.elements / runs} : documents_->taken;
  lock.unlock();
  AddRun({}, average);
}

void Report::Finish() noexcept {
  if (!is_on()) return;
  if (const std::lock_guard lock(documents_->mutex); documents_->runs == documents_->written_runs) return;
  // Whoever has removed the report's folder has no use for it any more.
  std::error_code absent;
  if (!std::filesystem::exists(documents_->report_file.parent_path(), absent)) return;
  try {
    Write();
  } catch (const std::exception& error) {
    // ONNX Runtime's logger may be gone by the session's end.
    std::fprintf(stderr, "Hexbridge: the report lacks the latest runs. %s\n", error.what());
  }
}

void Report::Write() {
  if (!documents_) return;
  Documents& all = *documents_;
  const std::lock_guard lock(all.mutex);
  size_t taken = 0;
  for (const Json& partition : all.partitions) taken += partition["nodes"].size();
  Json summary = {
      {"nodes_on_backend", taken}, {"nodes_refused", all.refused.size()}, {"partitions", all.partitions.size()}};
  if (all.runs > 0) summary["npu_share"] = all.is_npu ? all.Share() : 0;
  if (all.comparisons > 0) summary["comparisons"] = all.comparisons;
  all.written_runs = all.runs;
  if (is_on()) {
    WriteFor("report_path", kReportKind, all.report_file,
             {{"version", 1},
              {"target", all.target},
              {"summary", summary},
              {"partitions", all.partitions},
              {"refused", all.refused},
              {"host_parts", all.host_parts},
              {"graphs", all.graphs},
              {"risks", all.risks},
              {"warnings", diagnostics_.Warnings()}});
  }
  if (!options_.enable_framework_op_trace) return;
  WriteFor("framework_op_trace_dir", kTraceKind, all.trace_file,
           {{"schema_version", 2},
            {"summary", summary},
            {"subgraph_traces", all.traces},
            {"unsupported_nodes", all.refused},
            {"soc_traces", Json::array({{{"compilation_target", all.target}}})}});
}

}  // namespace hb
