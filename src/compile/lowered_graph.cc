#include "compile/lowered_graph.h"

namespace hb {

namespace {

Capabilities CapabilitiesWith(const TuningConfig& config, const Target& target) {
  Capabilities capabilities = target.capabilities;
  capabilities.prefers_npu_layouts = capabilities.prefers_npu_layouts && config.npu_rewrites;
  return capabilities;
}

bool IsEnabled(std::string_view rewrite, const TuningConfig& config, const CompileSettings& settings) {
  return !settings.disabled_rewrites.contains(rewrite) && !config.without.contains(rewrite);
}

// Finishes the prepared graph of `lowered`, piece by piece.
void FinishInPieces(LoweredGraph& lowered, const Target& target, const PassContext& context, bool has_guards) {
  Graph& graph = *lowered.graph;
  if (!target.has_host_parts()) {
    FinishGraph(graph, context);
    lowered.nodes = graph.Order();
    EraseIf(lowered.nodes, [](Value node) { return node->inputs.empty(); });
    if (!lowered.nodes.empty()) lowered.pieces = {{0, lowered.nodes.size(), false}};
    return;
  }
  const GraphFacts facts(graph);
  const Sides sides = ChooseSides(graph, facts, lowered.placement);
  for (const HostPart& part : sides.host_parts) lowered.host_parts.push_back({part.why, NamesOfNodes(part.nodes)});
  static_cast<Pieces&>(lowered) =
      CutIntoPieces(graph, facts, sides,
                    {lowered.subgraph->input_names, lowered.placement.probes, has_guards,
                     !target.capabilities.takes_every_integer, [&] { FinishGraph(graph, context); }});
}

// Of HTP's numbered sets of compiler heuristics, the one that is most often cheapest for quantized layers.
constexpr int32_t kPresetForQuantized = 6;
bool IsQuantizedConv(Value node) { return node.is(Op::kConv) && node.quant(); }

LoweredGraph LowerWith(const TuningConfig& config, const Subgraph& subgraph, InputSpecs inputs, const Target& target,
                       const Placement& placement, const CompileSettings& settings, Diagnostics& diagnostics) {
  LoweredGraph lowered{{}, &subgraph, "graph", std::move(inputs)};
  lowered.placement = placement;
  lowered.config = config;
  lowered.has_npu_rewrites = config.npu_rewrites;
  lowered.compiler = target.compiler;
  lowered.is_compiled_slowly = target.has_chips;
  lowered.most_weight_bytes = target.has_chips ? settings.context_limit_bytes : 0;
  if (config.level > 0) lowered.compiler.optimization_level = config.level;
  lowered.compiler.preset = config.preset;
  lowered.is_adapted = config.level > 0 || config.preset >= 0;
  const Capabilities capabilities = CapabilitiesWith(config, target);
  lowered.graph = ImportAt(subgraph, lowered.inputs, target.dialect());
  Graph& graph = *lowered.graph;
  for (Value output : graph.outputs) lowered.outputs.emplace_back(output.dtype(), output.shape());

  const auto validate = [&](Value node) { return target.Validate(node); };
  bool any_refused = false;
  const auto filter = [&](std::string_view rewrite) {
    if (!IsEnabled(rewrite, config, settings)) return false;
    if (capabilities.prefers_npu_layouts && std::ranges::count(NpuRewriteNames(), rewrite) > 0)
      lowered.is_adapted = true;
    if (settings.is_reported) ++lowered.rewrites[std::string(rewrite)];
    return true;
  };
  const auto print = [&](std::string_view pass, const Graph& result) {
    if (!settings.printed_passes.contains(pass) || placement.is_trial) return;
    diagnostics.log.Warn("After the pass {}, {} is:\n{}", pass, subgraph.name, ToString(result));
  };
  const PassContext context{capabilities,
                            validate,
                            [&](Value, const Refusal&) { any_refused = true; },
                            [&](const std::string& text) { diagnostics.WarnOnce(text); },
                            filter,
                            config.token_grid,
                            print};
  try {
    PrepareGraph(graph, context);
    FinishInPieces(lowered, target, context, settings.has_guards && target.computes_in_fp16());
  } catch (const Unsupported& refusal) {
    Refuse(refusal.kind,
           "{} cannot run on {} at {}: node '{}': {}. The option keep_on_cpu leaves a node to ONNX Runtime.",
           subgraph.name, target.Describe(), DescribeShapes(subgraph.input_names, lowered.inputs),
           graph.current_origins.empty() ? "?" : (*graph.origin_names)[graph.current_origins[0]], refusal.what());
  }
  if (config.preset < 0 && capabilities.prefers_npu_layouts && target.has_chips &&
      lowered.compiler.optimization_level == 3 && std::ranges::any_of(lowered.nodes, IsQuantizedConv)) {
    lowered.compiler.preset = kPresetForQuantized;
    lowered.is_adapted = true;
  }
  // Later passes replace nodes, so those that were refused are found again.
  for (const auto [begin, end, is_on_host] : lowered.pieces) {
    for (size_t i = begin; any_refused && !is_on_host && i < end; ++i) {
      if (auto reason = validate(lowered.nodes[i])) lowered.refusals[i] = std::move(*reason);
    }
  }
  if (any_refused && AnyNode(graph, [](Value node) { return node.quant() != nullptr; })) {
    for (auto& [index, refusal] : lowered.refusals) {
      if (refusal.kind == RefusalKind::kChipLacksFp16) refusal.kind = RefusalKind::kNoIntegerForm;
    }
  }
  return lowered;
}

}  // namespace

LoweredGraph LowerSubgraph(const Subgraph& subgraph, InputSpecs inputs, const Target& target,
                           const TuningConfig& config, const Placement& placement, const CompileSettings& settings,
                           Diagnostics& diagnostics) {
  if (!target.capabilities.prefers_npu_layouts || !config.npu_rewrites) {
    return LowerWith(config, subgraph, std::move(inputs), target, placement, settings, diagnostics);
  }
  std::optional<LoweredGraph> adapted;
  std::string cause;
  try {
    adapted = LowerWith(config, subgraph, inputs, target, placement, settings, diagnostics);
    if (adapted->refusals.empty() || !adapted->is_adapted) return std::move(*adapted);
    cause = adapted->refusals.begin()->second.text;
  } catch (const Error& error) {
    cause = error.what();
  }
  TuningConfig plain = config;
  plain.npu_rewrites = false;
  LoweredGraph lowered = LowerWith(plain, subgraph, std::move(inputs), target, placement, settings, diagnostics);
  if (adapted && adapted->refusals.size() <= lowered.refusals.size()) return std::move(*adapted);
  diagnostics.WarnOnce(fmt::format("{} goes without the NPU rewrites, because with them: {}", subgraph.name, cause));
  lowered.config = config;
  return lowered;
}

std::unique_ptr<Graph> PrepareSubgraph(const Subgraph& subgraph, const InputSpecs& inputs, const Target& target,
                                       const TuningConfig& config, const CompileSettings& settings) {
  std::unique_ptr<Graph> graph = ImportAt(subgraph, inputs, target.dialect());
  PrepareGraph(*graph, {.capabilities = CapabilitiesWith(config, target),
                        .validate = [&](Value node) { return target.Validate(node); },
                        .warn = [](const std::string&) {},
                        .filter = [&](std::string_view rewrite) { return IsEnabled(rewrite, config, settings); }});
  return graph;
}

TuningConfig AppliedConfig(const LoweredGraph& lowered) {
  TuningConfig config = lowered.config;
  config.npu_rewrites = lowered.has_npu_rewrites;
  return config;
}

Values BackendNodes(const LoweredGraph& lowered) {
  Values nodes;
  for (const auto [begin, end, is_on_host] : lowered.pieces) {
    for (size_t i = begin; !is_on_host && i < end; ++i) nodes.push_back(lowered.nodes[i]);
  }
  return nodes;
}

std::vector<std::string> SourcesOf(Value node) {
  std::vector<std::string> names;
  names.reserve(node->origins.size());
  for (const int origin : node->origins) names.push_back((*node.graph().origin_names)[origin]);
  return names;
}

}  // namespace hb
