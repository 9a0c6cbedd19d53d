#include "compile/lowered_graph.h"

#include "onnx/import.h"
#include "session/setup.h"

namespace hb {

std::unique_ptr<Graph> ImportAt(const Source& source, const Arguments& inputs, onnx::Dialect dialect) {
  auto graph = std::make_unique<Graph>();
  onnx::Scope scope(*source.model, *graph, dialect);
  const auto context = [&] {
    return fmt::format("{} cannot run at {}", source.name, DescribeShapes(source.input_names, inputs));
  };
  try {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto& [type, value] = inputs[i];
      const int id = source.model->main.inputs[i];
      if (source.model->values[id].constant) continue;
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

bool CanImportAt(const Source& source, const Arguments& inputs, onnx::Dialect dialect) {
  try {
    ImportAt(source, inputs, dialect);
    return true;
  } catch (const Error&) {
    return false;
  }
}

namespace {

Draft Follow(const Recipe& recipe, const Source& source, Arguments inputs, const Target& target, Setup& setup) {
  Draft draft{&source, "graph", std::move(inputs)};
  draft.recipe = recipe;
  draft.compiler = target.compiler;
  if (recipe.level > 0) draft.compiler.optimization_level = recipe.level;
  draft.compiler.preset = recipe.preset;
  draft.is_adapted = recipe.level > 0 || recipe.preset >= 0;
  Capabilities capabilities = target.capabilities;
  capabilities.prefers_npu_layouts = capabilities.prefers_npu_layouts && recipe.npu_rewrites;
  draft.graph = ImportAt(source, draft.inputs, target.dialect());
  Graph& graph = *draft.graph;
  for (Value output : graph.outputs) draft.outputs.emplace_back(output.dtype(), output.shape());

  const auto validate = [&](Value node) { return target.Validate(node); };
  bool any_refused = false;
  const auto filter = [&](std::string_view rewrite) {
    if (setup.disabled_rewrites.contains(rewrite) || recipe.without.contains(rewrite)) return false;
    if (capabilities.prefers_npu_layouts && std::ranges::count(NpuRewriteNames(), rewrite) > 0) draft.is_adapted = true;
    if (setup.report.is_on()) ++draft.rewrites[std::string(rewrite)];
    return true;
  };
  try {
    Lower(graph, {capabilities, validate, [&](Value, const std::string&) { any_refused = true; },
                  [&](const std::string& text) { setup.WarnOnce(text); }, filter, recipe.token_grid});
  } catch (const Unsupported& refusal) {
    Refuse("{} cannot run on {} at {}: node '{}': {}. The option keep_on_cpu leaves a node to ONNX Runtime.",
           source.name, target.Describe(), DescribeShapes(source.input_names, draft.inputs),
           graph.current_origins.empty() ? "?" : (*graph.origin_names)[graph.current_origins[0]], refusal.what());
  }
  draft.steps = graph.Order();
  EraseIf(draft.steps, [](Value node) { return node->inputs.empty(); });
  // Later passes replace nodes, so those that were refused are found again.
  for (size_t i = 0; any_refused && i < draft.steps.size(); ++i) {
    if (auto reason = validate(draft.steps[i])) draft.refusals[i] = std::move(*reason);
  }
  return draft;
}

}  // namespace

Draft MakeDraft(const Source& source, Arguments inputs, const Target& target, Setup& setup, const Recipe& recipe) {
  if (!target.capabilities.prefers_npu_layouts || !recipe.npu_rewrites) {
    return Follow(recipe, source, std::move(inputs), target, setup);
  }
  std::optional<Draft> adapted;
  std::string cause;
  try {
    adapted = Follow(recipe, source, inputs, target, setup);
    if (adapted->refusals.empty() || !adapted->is_adapted) return std::move(*adapted);
    cause = adapted->refusals.begin()->second;
  } catch (const Error& error) {
    cause = error.what();
  }
  Recipe plain = recipe;
  plain.npu_rewrites = false;
  Draft draft = Follow(plain, source, std::move(inputs), target, setup);
  if (adapted && adapted->refusals.size() <= draft.refusals.size()) return std::move(*adapted);
  setup.WarnOnce(fmt::format("{} goes without the NPU rewrites, because with them: {}", source.name, cause));
  draft.recipe = recipe;
  return draft;
}

std::vector<Piece> PiecesAroundRefusals(const Draft& draft) {
  std::vector<Piece> pieces;
  size_t begin = 0;
  for (const auto& [place, reason] : draft.refusals) {
    if (begin < place) pieces.push_back({begin, place});
    pieces.push_back({place, begin = place + 1, reason});
  }
  if (begin < draft.steps.size()) pieces.push_back({begin, draft.steps.size()});
  return pieces;
}

std::vector<std::string> SourcesOf(Value node) {
  std::vector<std::string> names;
  names.reserve(node->origins.size());
  for (const int origin : node->origins) names.push_back((*node.graph().origin_names)[origin]);
  return names;
}

}  // namespace hb
