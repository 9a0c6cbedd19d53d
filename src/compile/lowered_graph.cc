#include "compile/lowered_graph.h"

#include "onnx/import.h"
#include "session/setup.h"

namespace hb {

std::unique_ptr<Graph> ImportAt(const Subgraph& subgraph, const InputSpecs& inputs, onnx::Dialect dialect) {
  auto graph = std::make_unique<Graph>();
  onnx::Scope scope(*subgraph.model, *graph, dialect);
  const auto context = [&] {
    return fmt::format("{} cannot run at {}", subgraph.name, DescribeShapes(subgraph.input_names, inputs));
  };
  try {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto& [type, value] = inputs[i];
      const int id = subgraph.model->main.inputs[i];
      if (subgraph.model->values[id].constant) continue;
      scope.Bind(id, value ? graph->Const(type, Constant::Of(CopyBlob(value->data(), value->size())))
                           : graph->Input(static_cast<int>(i), type));
    }
    scope.ImportAll();
  } catch (const Unsupported& refusal) {
    Refuse("{}: {}. The option keep_on_cpu leaves a node to ONNX Runtime.", context(), refusal.what());
  } catch (const InvalidArgument& error) {
    Fail<InvalidArgument>("{}: {}.", context(), error.what());
  }
  return graph;
}

bool CanImportAt(const Subgraph& subgraph, const InputSpecs& inputs, onnx::Dialect dialect) {
  try {
    ImportAt(subgraph, inputs, dialect);
    return true;
  } catch (const Error&) {
    return false;
  }
}

namespace {

LoweredGraph LowerWith(const TuningConfig& config, const Subgraph& subgraph, InputSpecs inputs, const Target& target,
                       Setup& setup) {
  LoweredGraph lowered{&subgraph, "graph", std::move(inputs)};
  lowered.config = config;
  lowered.compiler = target.compiler;
  if (config.level > 0) lowered.compiler.optimization_level = config.level;
  lowered.compiler.preset = config.preset;
  lowered.is_adapted = config.level > 0 || config.preset >= 0;
  Capabilities capabilities = target.capabilities;
  capabilities.prefers_npu_layouts = capabilities.prefers_npu_layouts && config.npu_rewrites;
  lowered.graph = ImportAt(subgraph, lowered.inputs, target.dialect());
  Graph& graph = *lowered.graph;
  for (Value output : graph.outputs) lowered.outputs.emplace_back(output.dtype(), output.shape());

  const auto validate = [&](Value node) { return target.Validate(node); };
  bool any_refused = false;
  const auto filter = [&](std::string_view rewrite) {
    if (setup.disabled_rewrites.contains(rewrite) || config.without.contains(rewrite)) return false;
    if (capabilities.prefers_npu_layouts && std::ranges::count(NpuRewriteNames(), rewrite) > 0)
      lowered.is_adapted = true;
    if (setup.report.is_on()) ++lowered.rewrites[std::string(rewrite)];
    return true;
  };
  try {
    Lower(graph, {capabilities, validate, [&](Value, const std::string&) { any_refused = true; },
                  [&](const std::string& text) { setup.WarnOnce(text); }, filter, config.token_grid});
  } catch (const Unsupported& refusal) {
    Refuse("{} cannot run on {} at {}: node '{}': {}. The option keep_on_cpu leaves a node to ONNX Runtime.",
           subgraph.name, target.Describe(), DescribeShapes(subgraph.input_names, lowered.inputs),
           graph.current_origins.empty() ? "?" : (*graph.origin_names)[graph.current_origins[0]], refusal.what());
  }
  lowered.nodes = graph.Order();
  EraseIf(lowered.nodes, [](Value node) { return node->inputs.empty(); });
  // Later passes replace nodes, so those that were refused are found again.
  for (size_t i = 0; any_refused && i < lowered.nodes.size(); ++i) {
    if (auto reason = validate(lowered.nodes[i])) lowered.refusals[i] = std::move(*reason);
  }
  return lowered;
}

}  // namespace

LoweredGraph LowerSubgraph(const Subgraph& subgraph, InputSpecs inputs, const Target& target, Setup& setup,
                           const TuningConfig& config) {
  if (!target.capabilities.prefers_npu_layouts || !config.npu_rewrites) {
    return LowerWith(config, subgraph, std::move(inputs), target, setup);
  }
  std::optional<LoweredGraph> adapted;
  std::string cause;
  try {
    adapted = LowerWith(config, subgraph, inputs, target, setup);
    if (adapted->refusals.empty() || !adapted->is_adapted) return std::move(*adapted);
    cause = adapted->refusals.begin()->second;
  } catch (const Error& error) {
    cause = error.what();
  }
  TuningConfig plain = config;
  plain.npu_rewrites = false;
  LoweredGraph lowered = LowerWith(plain, subgraph, std::move(inputs), target, setup);
  if (adapted && adapted->refusals.size() <= lowered.refusals.size()) return std::move(*adapted);
  setup.WarnOnce(fmt::format("{} goes without the NPU rewrites, because with them: {}", subgraph.name, cause));
  lowered.config = config;
  return lowered;
}

std::vector<Segment> SegmentsAroundRefusals(const LoweredGraph& lowered) {
  std::vector<Segment> segments;
  size_t begin = 0;
  for (const auto& [place, reason] : lowered.refusals) {
    if (begin < place) segments.push_back({begin, place});
    segments.push_back({place, begin = place + 1, reason});
  }
  if (begin < lowered.nodes.size()) segments.push_back({begin, lowered.nodes.size()});
  return segments;
}

std::vector<std::string> SourcesOf(Value node) {
  std::vector<std::string> names;
  names.reserve(node->origins.size());
  for (const int origin : node->origins) names.push_back((*node.graph().origin_names)[origin]);
  return names;
}

}  // namespace hb
