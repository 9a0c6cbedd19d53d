#include "compile/subgraph.h"

#include <mutex>

#include "onnx/import.h"

namespace hb {
namespace {

std::vector<std::string> NamesOf(const onnx::Model& model, const std::vector<int>& ids) {
  std::vector<std::string> names;
  names.reserve(ids.size());
  for (const int id : ids) names.push_back(model.values[id].name);
  return names;
}

void ImportInto(Graph& graph, const onnx::Model& model, const InputSpecs& inputs, Dialect dialect) {
  onnx::Scope scope(model, graph, dialect);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [type, value] = inputs[i];
    const int id = model.main.inputs[i];
    if (model.values[id].constant) continue;
    scope.Bind(id, value ? graph.Const(type, Constant::Of(CopyBlob(value->data(), value->size())))
                         : graph.Input(static_cast<int>(i), type));
  }
  scope.ImportAll();
}

}  // namespace

// Copying a graph recounts the uses of its nodes, so two threads may not do it at once.
std::function<std::unique_ptr<Graph>()> CopierOf(std::shared_ptr<Graph> graph) {
  return [graph = std::move(graph), mutex = std::make_shared<std::mutex>()] {
    const std::lock_guard lock(*mutex);
    return Clone(*graph);
  };
}

Subgraph SubgraphOf(onnx::Model model) {
  const onnx::Body& body = model.main;
  Subgraph subgraph{body.nodes.size() == 1
                        ? fmt::format("the graph of node '{}'", body.nodes[0].name)
                        : fmt::format("the graph of {} nodes up to '{}'", body.nodes.size(), body.nodes.back().name),
                    nullptr, NamesOf(model, body.inputs), NamesOf(model, body.outputs)};
  subgraph.model = std::make_shared<onnx::Model>(std::move(model));
  return subgraph;
}

std::unique_ptr<Graph> ImportInFixedForm(const Subgraph& subgraph, const InputSpecs& inputs, Dialect dialect,
                                         Ints rounds) {
  auto graph = std::make_unique<Graph>();
  graph->fixed_form = {std::move(rounds)};
  ImportInto(*graph, *subgraph.model, inputs, dialect);
  if (std::ranges::count(graph->outputs, Value()) > 0) Fail<InvalidArgument>("no node gives one of the outputs");
  return graph;
}

std::unique_ptr<Graph> ImportAt(const Subgraph& subgraph, const InputSpecs& inputs, Dialect dialect) {
  if (subgraph.padded_graph) return subgraph.padded_graph();
  auto graph = std::make_unique<Graph>();
  const auto context = [&] {
    return fmt::format("{} cannot run at {}", subgraph.name, DescribeShapes(subgraph.input_names, inputs));
  };
  try {
    ImportInto(*graph, *subgraph.model, inputs, dialect);
  } catch (const Unsupported& refusal) {
    Refuse(refusal.kind, "{}: {}. The option keep_on_cpu leaves a node to ONNX Runtime.", context(), refusal.what());
  } catch (const InvalidArgument& error) {
    Fail<InvalidArgument>("{}: {}.", context(), error.what());
  }
  return graph;
}

bool CanImportAt(const Subgraph& subgraph, const InputSpecs& inputs, Dialect dialect) {
  try {
    ImportAt(subgraph, inputs, dialect);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace hb
