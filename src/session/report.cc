#include "session/report.h"

#include <atomic>

#include "session/json.h"

namespace hb {
namespace {

// A dynamic model may bring shapes without end.
constexpr size_t kMaxGraphs = 64;

void PrepareFolder(std::string_view option, const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(PathOf(folder), error);
  if (error) Fail<InvalidArgument>("The option {} cannot be '{}': {}.", option, folder, error.message());
}

// Numbers files through the process, so that sessions do not overwrite each other's.
Path NumberedFile(const std::string& folder, std::string_view ending) {
  static std::atomic<int> count;
  return PathOf(folder) / fmt::format("graph_{}{}", count++, ending);
}

Json JsonOf(const Target& target) {
  Json json = {{"backend", DescribeBackends(target.backend->kind)},
               {"library", target.backend->spec.library},
               {"build_id", target.backend->build_id}};
  if (target.backend->kind != kHtp) return json;
  json.update({{"chip", target.chip.Describe()},
               {"soc_model", target.chip.soc_model},
               {"htp_arch", target.chip.arch},
               {"vtcm_mb", target.compiler.vtcm_mb ? target.compiler.vtcm_mb : target.chip.vtcm_mb},
               {"emulator", target.backend->is_emulator()}});
  return json;
}

Json JsonOfStage(const Draft& draft, const Piece& piece, const Stage& stage, const qnn::Events& events) {
  Json json = {
      {"on_cpu", stage.on_cpu}, {"operators", piece.end - piece.begin}, {"largest_tensors", stage.largest_tensors}};
  if (stage.on_cpu) json.update({{"nodes", SourcesOf(draft.steps[piece.begin])}, {"reason", piece.why_on_cpu}});
  if (const auto cycles = qnn::FindEvent(events, qnn::kEstimatedCycles)) json["estimated_cycles"] = *cycles;
  json["events"] = Json::array();
  for (const qnn::Event& event : events)
    json["events"].push_back({{"type", event.type}, {"label", event.label}, {"value", event.value}});
  return json;
}

void Append(Json& list, Json item) {
  if (list.size() == kMaxGraphs) list.erase(0);
  list.push_back(std::move(item));
}

}  // namespace

struct Report::Documents {
  std::mutex mutex;
  Json target;
  Json partitions = Json::array(), refused = Json::array(), graphs = Json::array(), warnings = Json::array(),
       traces = Json::array();
};

Report::Report(const Options& options, const Target& target) : options_(options) {
  if (options.dump_json_qnn_graph) PrepareFolder("json_qnn_graph_dir", options.json_qnn_graph_dir);
  if (options.dump_qnn_ep_input_graph)
    PrepareFolder("dump_qnn_ep_input_graph_dir", options.dump_qnn_ep_input_graph_dir);
  if (options.enable_framework_op_trace) PrepareFolder("framework_op_trace_dir", options.framework_op_trace_dir);
  if (!is_on() && !options.enable_framework_op_trace) return;
  documents_ = std::make_unique<Documents>();
  documents_->target = JsonOf(target);
  try {
    Write();
  } catch (const Error& error) {
    Fail<InvalidArgument>("The option {} is unusable: {}.", is_on() ? "report_path" : "framework_op_trace_dir",
                          error.what());
  }
}

Report::~Report() = default;

void Report::AddPlacement(const onnx::Model& model, const Placement& placement) {
  if (options_.dump_qnn_ep_input_graph) {
    WriteJson(NumberedFile(options_.dump_qnn_ep_input_graph_dir, "_qnn_ep_input_graph.json"), JsonOf(model));
  }
  if (!documents_) return;
  const std::lock_guard lock(documents_->mutex);
  const Refusals& refusals = placement.refusals;
  // With nothing placed yet, the earlier offer was not compiled.
  if (std::find(refusals.begin(), refusals.end(), kPlacedAlready) == refusals.end()) documents_->partitions.clear();
  for (const std::vector<int>& group : placement.groups) {
    Json nodes = Json::array();
    for (const int index : group)
      nodes.push_back({{"name", model.main.nodes[index].name}, {"op_type", model.main.nodes[index].op}});
    documents_->partitions.push_back({{"nodes", std::move(nodes)}});
  }
  documents_->refused.clear();
  for (size_t index = 0; index < refusals.size(); ++index) {
    if (refusals[index].empty() || refusals[index] == kPlacedAlready) continue;
    const onnx::Node& node = model.main.nodes[index];
    documents_->refused.push_back({{"name", node.name}, {"op_type", node.op}, {"reason", refusals[index]}});
  }
}

void Report::AddGraph(const Target& target, const Draft& draft, const std::vector<Piece>& pieces, const Cut& cut,
                      const std::vector<qnn::Events>& events) {
  for (size_t i = 0; options_.dump_json_qnn_graph && i < cut.graphs.size(); ++i) {
    WriteJson(NumberedFile(options_.json_qnn_graph_dir, ".json"), JsonOf(cut.graphs[i]));
  }
  if (!documents_) return;
  const std::lock_guard lock(documents_->mutex);
  Json shapes = Json::object(), stages = Json::array();
  for (size_t i = 0; i < draft.inputs.size(); ++i) shapes[draft.source->input_names[i]] = draft.inputs[i].type.shape;
  for (size_t i = 0; i < pieces.size(); ++i)
    stages.push_back(JsonOfStage(draft, pieces[i], cut.program.stages[i], events[i]));
  Append(documents_->graphs, {{"name", draft.source->name},
                              {"target", JsonOf(target)},
                              {"shapes", shapes},
                              {"rewrites", draft.rewrites},
                              {"stages", stages}});
  for (size_t i = 0; options_.enable_framework_op_trace && i < cut.graphs.size(); ++i) {
    const Json graph = JsonOf(cut.graphs[i]);
    Json mappings = Json::array();
    for (const auto& [name, node] : graph["graph"]["nodes"].items()) {
      mappings.push_back({{"qnn_op", name}, {"qnn_op_type", node["type"]}, {"onnx_nodes", node["onnx_nodes"]}});
    }
    Append(documents_->traces, {{"graph_name", draft.source->name}, {"op_mappings", std::move(mappings)}});
  }
}

void Report::AddWarning(const std::string& text) {
  if (!documents_) return;
  const std::lock_guard lock(documents_->mutex);
  documents_->warnings.push_back(text);
}

void Report::Write() {
  if (!documents_) return;
  Documents& all = *documents_;
  const std::lock_guard lock(all.mutex);
  size_t taken = 0;
  for (const Json& partition : all.partitions) taken += partition["nodes"].size();
  const Json summary = {
      {"nodes_on_backend", taken}, {"nodes_refused", all.refused.size()}, {"partitions", all.partitions.size()}};
  if (is_on()) {
    WriteJson(PathOf(options_.report_path), {{"version", 1},
                                             {"target", all.target},
                                             {"summary", summary},
                                             {"partitions", all.partitions},
                                             {"refused", all.refused},
                                             {"graphs", all.graphs},
                                             {"warnings", all.warnings}});
  }
  if (!options_.enable_framework_op_trace) return;
  WriteJson(PathOf(options_.framework_op_trace_dir) / "qnn_op_trace.json",
            {{"schema_version", 2},
             {"summary", summary},
             {"subgraph_traces", all.traces},
             {"unsupported_nodes", all.refused},
             {"soc_traces", Json::array({{{"compilation_target", all.target}}})}});
}

}  // namespace hb
