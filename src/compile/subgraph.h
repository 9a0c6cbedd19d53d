// The ONNX nodes of one partition, and importing them at real shapes.
#pragma once

#include "ir/dialect.h"
#include "onnx/model.h"
#include "program/program.h"

namespace hb {

// The model's inputs and outputs are in the order of a run's.
struct Subgraph {
  std::string name;                          // for messages
  std::shared_ptr<const onnx::Model> model;  // null once no further shape can come, or for a loaded context
  std::vector<std::string> input_names, output_names;
};

// Names the model's nodes, inputs and outputs for messages.
Subgraph SubgraphOf(onnx::Model model);

// Shape arithmetic folds on the way. Throws Unsupported or InvalidArgument, which name the node and the shapes.
std::unique_ptr<Graph> ImportAt(const Subgraph& subgraph, const InputSpecs& inputs, Dialect dialect);
bool CanImportAt(const Subgraph& subgraph, const InputSpecs& inputs, Dialect dialect);

}  // namespace hb
