// The ONNX nodes of one partition, and importing them at real shapes.
#pragma once

#include <functional>

#include "ir/dialect.h"
#include "ir/graph.h"
#include "onnx/model.h"
#include "program/program.h"

namespace hb {

// The model's inputs and outputs are in the order of a run's.
struct Subgraph {
  std::string name;                          // for messages
  std::shared_ptr<const onnx::Model> model;  // null once no further shape can come, or for a loaded context
  std::vector<std::string> input_names, output_names;
  // Set for a subgraph that is padded to a capacity. It gives the graph in place of the model, for those sizes alone.
  std::function<std::unique_ptr<Graph>()> padded_graph = nullptr;
  Digest padded_digest = {};          // tells the padded graphs of one model and capacity apart
  std::vector<Blob> full_feeds = {};  // its last inputs, as they are when nothing is padded
  bool name_tells_sizes = false;      // in the user's terms, where its inputs are not the model's
};

// For Subgraph::padded_graph: a function that copies `graph`, on any thread.
std::function<std::unique_ptr<Graph>()> CopierOf(std::shared_ptr<Graph> graph);

// Names the model's nodes, inputs and outputs for messages.
Subgraph SubgraphOf(onnx::Model model);

// Shape arithmetic folds on the way. Throws Unsupported or InvalidArgument, which name the node and the shapes.
std::unique_ptr<Graph> ImportAt(const Subgraph& subgraph, const InputSpecs& inputs, Dialect dialect);
bool CanImportAt(const Subgraph& subgraph, const InputSpecs& inputs, Dialect dialect);
// As ImportAt, in the FixedForm that has `rounds`. Its errors name only the node.
std::unique_ptr<Graph> ImportInFixedForm(const Subgraph& subgraph, const InputSpecs& inputs, Dialect dialect,
                                         Ints rounds);

}  // namespace hb
