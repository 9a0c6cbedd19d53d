#include "session/draft.h"

#include "onnx/import.h"
#include "session/setup.h"

namespace hb {

std::unique_ptr<Graph> ImportAt(const Source& source, const Arguments& inputs) {
  auto graph = std::make_unique<Graph>();
  onnx::Scope scope(*source.model, *graph);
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
    Fail("{}: {}. The option keep_on_cpu leaves a node to ONNX Runtime.", context(), refusal.what());
  } catch (const InvalidArgument& error) {
    Fail<InvalidArgument>("{}: {}.", context(), error.what());
  }
  return graph;
}

Draft MakeDraft(const Source& source, Arguments inputs, const Target& target, Setup& setup) {
  Draft draft{&source, "graph", std::move(inputs)};
  draft.graph = ImportAt(source, draft.inputs);
  Graph& graph = *draft.graph;
  for (Value output : graph.outputs) draft.outputs.emplace_back(output.dtype(), output.shape());

  const auto validate = [&](Value node) { return target.Validate(node); };
  bool any_refused = false;
  const auto filter = [&](std::string_view rewrite) {
    if (setup.disabled_rewrites.contains(rewrite)) return false;
    if (setup.report.is_on()) ++draft.rewrites[std::string(rewrite)];
    return true;
  };
  try {
    Lower(graph, {target.capabilities, validate, [&](Value, const std::string&) { any_refused = true; },
                  [&](const std::string& text) { setup.WarnOnce(text); }, filter});
  } catch (const Unsupported& refusal) {
    Fail("{} cannot run on {} at {}: node '{}': {}. The option keep_on_cpu leaves a node to ONNX Runtime.", source.name,
         target.Describe(), DescribeShapes(source.input_names, draft.inputs),
         graph.current_origins.empty() ? "?" : (*graph.origin_names)[graph.current_origins[0]], refusal.what());
  }
  draft.steps = graph.Order();
  std::erase_if(draft.steps, [](Value node) { return node->inputs.empty(); });
  // Later passes replace nodes, so those that were refused are found again.
  for (size_t i = 0; any_refused && i < draft.steps.size(); ++i) {
    if (auto reason = validate(draft.steps[i])) draft.refusals[i] = std::move(*reason);
  }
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
