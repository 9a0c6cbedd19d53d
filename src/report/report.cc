#include "report/report.h"

#include <atomic>
#include <cmath>
#include <map>

#include "report/advice.h"
#include "report/json_file.h"
#include "report/shared_report.h"

namespace hb {
namespace {

// A dynamic model may bring shapes without end, so the report keeps only the latest graphs: this many, and one for each
// partition.
constexpr size_t kMaxGraphs = 64;
// The event in which HTP's compiler estimates what it writes out to DRAM between operators.
constexpr uint32_t kSpilledBytes = 2013;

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
void WriteFor(std::string_view option, const std::function<void()>& write) {
  try {
    write();
  } catch (const Error& error) {
    Fail<InvalidArgument>("The option {} is unusable: {}.", option, error.what());
  }
}

std::string Dumped(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

Json JsonOfShapes(const std::vector<std::string>& names, const InputSpecs& inputs) {
  Json shapes = Json::object();
  for (size_t i = 0; i < std::min(names.size(), inputs.size()) && !names[i].starts_with(kFeedPrefix); ++i)
    shapes[names[i]] = inputs[i].type.shape;
  return shapes;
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

// How many elements the nodes compute in each precision. Conversions and reshapes are left out, so that the float
// inputs and outputs of a quantised graph do not count.
Json JsonOfActivations(std::span<const Value> nodes) {
  constexpr Op kLeftOut[] = {Op::kCast, Op::kQuantize, Op::kDequantize, Op::kReshape};
  int64_t floats = 0, narrow = 0, wide = 0;
  for (Value node : nodes) {
    if (node->inputs.empty() || std::ranges::count(kLeftOut, node.op())) continue;
    if (IsFloat(node.dtype())) floats += node.count();
    if (node.quant()) (SizeOf(node.dtype()) == 1 ? narrow : wide) += node.count();
  }
  return {{"float", floats}, {"8-bit", narrow}, {"16-bit", wide}};
}

size_t BytesOf(const std::vector<qnn::Port>& ports) {
  size_t bytes = 0;
  for (const qnn::Port& port : ports) bytes += port.type.bytes();
  return bytes;
}

Json JsonOfStage(const LoweredGraph& lowered, const Segment& segment, const Stage& stage, const qnn::Events& events) {
  Json json = {{"on_cpu", stage.on_cpu},
               {"is_host_part", stage.is_host_part},
               {"multiply_adds", stage.work.multiply_adds},
               {"operators", segment.end - segment.begin},
               {"activations", JsonOfActivations(std::span(lowered.nodes).first(segment.end).subspan(segment.begin))},
               {"port_bytes", BytesOf(stage.ports.inputs) + BytesOf(stage.ports.outputs)},
               {"largest_tensors", stage.largest_tensors}};
  if (segment.why_on_cpu) {
    json["nodes"] = SourcesOf(lowered.nodes[segment.begin]);
    json.update(JsonOf(*segment.why_on_cpu));
  }
  constexpr std::pair<const char*, uint32_t> kEstimates[] = {{"estimated_cycles", qnn::kEstimatedCycles},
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
  const auto computed = [&](const std::vector<int>& ids) {
    Json names = Json::array();
    for (const int id : ids) {
      if (id >= 0 && !model.values[id].constant) names.push_back(model.values[id].name);
    }
    return names;
  };
  return {{"name", node.name},
          {"op_type", node.op},
          {"index", index},
          {"inputs", computed(node.inputs)},
          {"outputs", computed(node.outputs)}};
}

Json JsonOf(const Tuning& tuning) {
  Json trials = Json::array();
  for (const Trial& trial : tuning.trials) {
    trials.push_back({{"candidate", trial.config.Describe()},
                      {"cost", trial.cost > 0 ? Json(trial.cost) : Json()},
                      {"spread", trial.spread},
                      {"unpriced_operators", trial.unpriced},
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

void Append(Json& list, Json item, size_t partitions) {
  if (list.size() >= kMaxGraphs + partitions) list.erase(0);
  list.push_back(std::move(item));
}

// Its outputs are all that stays the same while ONNX Runtime changes a graph. The main one has the empty key.
std::vector<std::string> KeyOfGraph(const onnx::Model& model, bool is_body) {
  std::vector<std::string> key;
  for (size_t i = 0; is_body && i < model.main.outputs.size(); ++i)
    key.push_back(model.values[model.main.outputs[i]].name);
  return key;
}

}  // namespace

struct Report::Documents {
  // What became of the nodes of one graph: the model's own, or a body that is taken apart.
  struct Verdict {
    Json partitions = Json::array(), refused = Json::array();
    Work taken, left;  // of one run, by the nodes that we took and by those that stay with ONNX Runtime
  };

  std::mutex mutex;
  Path report_file, trace_file, summary_file;  // absolute, since the working folder may change while the session lives
  Json session, target;
  std::map<std::vector<std::string>, Verdict> verdicts;  // by KeyOfGraph
  Json graphs = Json::array(), contexts = Json::array(), traces = Json::array(), risks = Json::array();
  std::set<std::pair<std::string_view, std::vector<std::string>>> known_risks;
  Json host_parts = Json::array();
  bool is_npu = false, has_stand_in = false;
  Work served, run;  // by the session's backend and by all, in the runs so far
  uint64_t runs = 0, written_runs = 0, comparisons = 0, late_fallbacks = 0;
  Work taken, left;  // the sums over the verdicts and the contexts
  Work in_contexts;
  double summarized_share = 0;

  // The share of all runs' multiply-adds, or of their elements if there are none.
  double Share() const {
    const auto part = [](double some, double all) { return all > 0 ? some / all : 1; };
    if (!is_npu) return 0;
    if (run.multiply_adds + left.multiply_adds == 0) {
      return (run.elements > 0 ? served.elements / run.elements : 0) *
             part(taken.elements, taken.elements + left.elements);
    }
    return part(served.multiply_adds, run.multiply_adds) *
           part(taken.multiply_adds, taken.multiply_adds + left.multiply_adds);
  }

  void SumWork() {
    taken = in_contexts;
    left = {};
    for (const auto& [key, verdict] : verdicts) {
      taken += verdict.taken;
      left += verdict.left;
    }
  }

  size_t Count(Json Verdict::*list) const {
    size_t count = 0;
    for (const auto& [key, verdict] : verdicts) count += (verdict.*list).size();
    return count;
  }

  Json Joined(Json Verdict::*list) const {
    Json all = Json::array();
    for (const auto& [key, verdict] : verdicts) all.insert(all.end(), (verdict.*list).begin(), (verdict.*list).end());
    return all;
  }

  Json Summary() const {
    size_t nodes = 0;
    for (const auto& [key, verdict] : verdicts) {
      for (const Json& partition : verdict.partitions) nodes += partition["nodes"].size();
    }
    Json summary = {{"nodes_on_backend", nodes},
                    {"nodes_refused", Count(&Verdict::refused)},
                    {"partitions", Count(&Verdict::partitions)}};
    if (runs > 0) summary["npu_share"] = Share();
    if (comparisons > 0) summary["comparisons"] = comparisons;
    if (late_fallbacks > 0) summary["late_fallbacks"] = late_fallbacks;
    return summary;
  }

  Json Whole(const Diagnostics& diagnostics) const {
    return {{"version", 1},
            {"session", session},
            {"target", target},
            {"summary", Summary()},
            {"partitions", Joined(&Verdict::partitions)},
            {"refused", Joined(&Verdict::refused)},
            {"host_parts", host_parts},
            {"graphs", graphs},
            {"contexts", contexts},
            {"risks", risks},
            {"warnings", diagnostics.Warnings()}};
  }

  void WriteSummary() {
    if (summary_file.empty()) return;
    summarized_share = Share();
    const Json figures = {
        {"target", target}, {"summary", Summary()}, {"work", run.total()}, {"has_stand_in", has_stand_in}};
    try {
      WriteFileAtomically(summary_file, Dumped(figures));
    } catch (const Error&) {
      // The launcher has ended and taken its folder along, or will say that it has no figures. No run fails for that.
      return;
    }
  }
};

Report::Report(const Options& options, const std::string& model_name, const std::optional<Watcher>& watcher,
               const Target& target, const Diagnostics& diagnostics)
    : options_(options), diagnostics_(diagnostics), is_on_(watcher || !options.report_path.empty()) {
  if (options.dump_json_qnn_graph) PrepareFolder("json_qnn_graph_dir", options.json_qnn_graph_dir);
  if (options.dump_qnn_ep_input_graph)
    PrepareFolder("dump_qnn_ep_input_graph_dir", options.dump_qnn_ep_input_graph_dir);
  if (options.enable_framework_op_trace) PrepareFolder("framework_op_trace_dir", options.framework_op_trace_dir);
  if (!is_on_ && !options.enable_framework_op_trace) return;
  documents_ = std::make_unique<Documents>();
  documents_->target = JsonOf(target);
  documents_->is_npu = target.has_chips;
  documents_->session = NewSessionEntry(model_name, watcher ? watcher->group : "");
  if (watcher) documents_->summary_file = PathOf(watcher->summary_file);
  if (!options.report_path.empty()) documents_->report_file = std::filesystem::absolute(PathOf(options.report_path));
  documents_->trace_file = std::filesystem::absolute(PathOf(options.framework_op_trace_dir) / "qnn_op_trace.json");
  Write();
}

Report::~Report() = default;

void Report::AddPartitioning(const onnx::Model& model, const Sizes& sizes, const Partitioning& partitioning,
                             bool is_body) {
  if (options_.dump_qnn_ep_input_graph) {
    WriteNumbered(kInputGraphKind, options_.dump_qnn_ep_input_graph_dir, "_qnn_ep_input_graph.json", JsonOf(model));
  }
  if (!documents_) return;
  const std::lock_guard lock(documents_->mutex);
  const Refusals& refusals = partitioning.refusals;
  Documents::Verdict& verdict = documents_->verdicts[KeyOfGraph(model, is_body)];
  // If no node is assigned yet, ONNX Runtime dropped our earlier answer without compiling it.
  if (!HasAssignedNodes(refusals)) verdict = {};
  for (const std::vector<int>& group : partitioning.groups) {
    Json nodes = Json::array();
    for (const int index : group) nodes.push_back(JsonOfNode(model, index));
    verdict.partitions.push_back({{"nodes", std::move(nodes)}});
  }
  // What was refused before has since gone to another provider, unless it was inlined.
  std::map<Json, Json> earlier;
  for (Json& node : std::exchange(verdict.refused, Json::array())) {
    const Json outputs = node["outputs"];
    earlier.emplace(outputs, std::move(node));
  }
  verdict.left = {};
  // Counting the work takes another import, which a watcher is spared if we take the whole model.
  const bool counts_work =
      !options_.report_path.empty() ||
      (is_on_ && (is_body || std::ranges::any_of(refusals, [](const auto& one) { return one.has_value(); })));
  const std::vector<Work> work = counts_work ? WorkOfNodes(model, sizes, refusals) : std::vector<Work>(refusals.size());
  for (size_t index = 0; index < refusals.size(); ++index) {
    const std::optional<Refusal>& refusal = refusals[index];
    if (!refusal) verdict.taken += work[index];
    if (!refusal) continue;
    if (refusal->kind == RefusalKind::kAlreadyAssigned) {
      const auto found = earlier.find(JsonOfNode(model, index)["outputs"]);
      if (found == earlier.end()) continue;
      verdict.left += work[index];
      verdict.refused.push_back(std::move(found->second));
      continue;
    }
    if (refusal->kind != RefusalKind::kTakenApart) verdict.left += work[index];
    verdict.refused.emplace_back(JsonOfNode(model, index)).update(JsonOf(*refusal));
  }
  documents_->SumWork();
  documents_->WriteSummary();
}

void Report::ForgetPartitionings() {
  if (!documents_) return;
  {
    const std::lock_guard lock(documents_->mutex);
    documents_->verdicts.clear();
    documents_->WriteSummary();
  }
  Write();
}

void Report::AddContext(const Subgraph& subgraph, const std::vector<Chip>& chips,
                        const std::vector<LoadedProgram>& programs) {
  if (!documents_) return;
  const std::lock_guard lock(documents_->mutex);
  Json listed_chips = Json::array(), sets = Json::array();
  for (const Chip& chip : chips) {
    const std::string name = chip.soc_model ? chip.Describe() : fmt::format("v{}", chip.arch);
    listed_chips.push_back({{"chip", name}, {"soc_model", chip.soc_model}, {"htp_arch", chip.arch}});
  }
  for (const auto& [program, is_capacity, decoder_step] : programs) {
    Work work;
    for (const Stage& stage : program->stages) work += stage.work;
    if (sets.empty()) documents_->in_contexts += work;
    sets.push_back(
        {{"shapes", decoder_step.empty() ? JsonOfShapes(subgraph.input_names, program->inputs) : Json::object()},
         {"is_capacity", is_capacity},
         {"multiply_adds", work.multiply_adds}});
    if (!decoder_step.empty()) sets.back()["decoder_step"] = decoder_step;
  }
  documents_->contexts.push_back({{"outputs", subgraph.output_names}, {"chips", listed_chips}, {"sets", sets}});
  documents_->SumWork();
}

void Report::NoteLateFallback() {
  if (!documents_) return;
  const std::lock_guard lock(documents_->mutex);
  ++documents_->late_fallbacks;
}

void Report::NoteStandIn() {
  if (!documents_) return;
  const std::lock_guard lock(documents_->mutex);
  if (!std::exchange(documents_->has_stand_in, true)) documents_->WriteSummary();
}

void Report::AddGraph(const Target& target, const CompiledGraph& compiled) {
  const auto& [lowered, segments, staged, events] = compiled;
  for (size_t i = 0; options_.dump_json_qnn_graph && i < staged.graphs.size(); ++i) {
    WriteNumbered(kQnnGraphKind, options_.json_qnn_graph_dir, ".json", JsonOf(staged.graphs[i]));
  }
  if (!documents_) return;
  const std::lock_guard lock(documents_->mutex);
  Json shapes = JsonOfShapes(lowered.subgraph->input_names, lowered.inputs);
  Json stages = Json::array();
  for (size_t i = 0; i < segments.size(); ++i)
    stages.push_back(JsonOfStage(lowered, segments[i], staged.program.stages[i], events[i]));
  // Reading all the weights would slow the start of every session, so only report_path has that done.
  const int64_t most_elements = options_.report_path.empty() ? 1 << 16 : INT64_MAX;
  for (const Risk& risk : is_on_ ? FindRisks(lowered, target, most_elements) : std::vector<Risk>()) {
    if (!documents_->known_risks.emplace(risk.kind, risk.nodes).second) continue;
    documents_->risks.push_back(
        {{"kind", risk.kind}, {"nodes", risk.nodes}, {"text", risk.text}, {"remedy", risk.remedy}});
  }
  for (const NamedHostPart& part : lowered.host_parts)
    AppendOnce(documents_->host_parts, JsonOf(part, lowered.subgraph->name, true));
  // A graph that has been mended, or has got probes, takes the place of what it was.
  Json& graphs = documents_->graphs;
  const std::string& name = lowered.subgraph->name;
  if (lowered.placement != Placement()) {
    const auto earlier = std::ranges::find_if(graphs, [&](const Json& graph) {
      return graph["name"] == name && graph["shapes"] == shapes && graph["target"] == JsonOf(target);
    });
    if (earlier != graphs.end()) graphs.erase(earlier);
  }
  const MemoryUse memory = MemoryOf(lowered, target);
  Append(graphs,
         {{"name", name},
          {"target", JsonOf(target)},
          {"shapes", std::move(shapes)},
          {"outputs", lowered.subgraph->output_names},
          {"rewrites", lowered.rewrites},
          {"probes", lowered.placement.probes.size()},
          {"memory",
           {{"weight_bytes", memory.weights},
            {"peak_activation_bytes", memory.peak_activations},
            {"largest_tensor_bytes", memory.largest_tensor}}},
          {"tuning", lowered.tuning ? JsonOf(*lowered.tuning) : Json()},
          {"stages", std::move(stages)}},
         documents_->Count(&Documents::Verdict::partitions));
  for (size_t i = 0; options_.enable_framework_op_trace && i < staged.graphs.size(); ++i) {
    const Json graph = JsonOf(staged.graphs[i]);
    Json mappings = Json::array();
    for (const auto& [name, node] : graph["graph"]["nodes"].items()) {
      mappings.push_back({{"qnn_op", name}, {"qnn_op_type", node["type"]}, {"onnx_nodes", node["onnx_nodes"]}});
    }
    Append(documents_->traces, {{"graph_name", lowered.subgraph->name}, {"op_mappings", std::move(mappings)}},
           documents_->Count(&Documents::Verdict::partitions));
  }
}

void Report::AddDiversion(const std::string& graph, const NamedHostPart& cause) {
  if (!documents_) return;
  const std::lock_guard lock(documents_->mutex);
  AppendOnce(documents_->host_parts, JsonOf(cause, graph, false));
}

void Report::AddRun(const Work& served, const Work& all) {
  if (!is_on_) return;
  std::unique_lock lock(documents_->mutex);
  documents_->served += served;
  documents_->run += all;
  // A process may exit with its sessions alive, so the file is kept roughly up to date.
  const bool is_due = std::has_single_bit(++documents_->runs);
  // A worker may be killed at any time, so its summary is always right to within this.
  constexpr double kNoticeable = 0.004;
  if (!documents_->summary_file.empty() && std::abs(documents_->Share() - documents_->summarized_share) > kNoticeable)
    documents_->WriteSummary();
  lock.unlock();
  if (is_due) Finish();
}

void Report::AddComparison() {
  if (!is_on_) return;
  const std::lock_guard lock(documents_->mutex);
  ++documents_->comparisons;
}

void Report::AddUnmeasuredRun() {
  if (!is_on_) return;
  std::unique_lock lock(documents_->mutex);
  const Work& run = documents_->run;
  const auto runs = static_cast<double>(documents_->runs);
  const Work average = runs > 0 ? Work{run.multiply_adds / runs, run.elements / runs} : documents_->taken;
  lock.unlock();
  AddRun({}, average);
}

void Report::Finish() noexcept {
  if (!is_on_) return;
  try {
    std::unique_lock lock(documents_->mutex);
    if (documents_->runs > 0) documents_->WriteSummary();
    if (documents_->runs == documents_->written_runs) return;
    lock.unlock();
    // Whoever has removed the report's folder has no use for it any more.
    std::error_code absent;
    if (std::filesystem::exists(documents_->report_file.parent_path(), absent)) Write();
  } catch (const std::exception& error) {
    // ONNX Runtime's logger may be gone by the session's end.
    std::fprintf(stderr, "Hexbridge: the report lacks the latest runs. %s\n", error.what());
  }
}

void Report::Write() {
  if (!documents_) return;
  Documents& all = *documents_;
  const std::lock_guard lock(all.mutex);
  all.written_runs = all.runs;
  if (!all.report_file.empty())
    WriteFor("report_path", [&] { WriteSharedReport(all.report_file, all.Whole(diagnostics_)); });
  if (!options_.enable_framework_op_trace) return;
  const Json trace = {{"schema_version", 2},
                      {"summary", all.Summary()},
                      {"subgraph_traces", all.traces},
                      {"unsupported_nodes", all.Joined(&Documents::Verdict::refused)},
                      {"soc_traces", Json::array({{{"compilation_target", all.target}}})}};
  WriteFor("framework_op_trace_dir", [&] { WriteJson(kTraceKind, all.trace_file, trace); });
}

std::string Report::Text() const {
  if (!is_on_) return "";
  const std::lock_guard lock(documents_->mutex);
  return Dumped(documents_->Whole(diagnostics_));
}

}  // namespace hb
