// A graph at one set of shapes, imported and lowered for a target, and cut into stages.
#pragma once

#include "compile/request.h"
#include "compile/tune/config.h"
#include "onnx/model.h"

namespace hb {

struct Setup;

// A graph that ONNX Runtime gave us to run. The model's inputs and outputs are in the order of a run's.
struct Subgraph {
  std::string name;  // for messages
  std::shared_ptr<const onnx::Model> model;
  std::vector<std::string> input_names, output_names;
};

// With `inputs` bound. Throws Unsupported or InvalidArgument, which name the node and the shapes.
std::unique_ptr<Graph> ImportAt(const Subgraph& subgraph, const InputSpecs& inputs, onnx::Dialect dialect);
bool CanImportAt(const Subgraph& subgraph, const InputSpecs& inputs, onnx::Dialect dialect);

struct LoweredGraph {
  const Subgraph* subgraph;
  std::string graph_name;  // for QNN
  InputSpecs inputs;
  std::vector<TensorType> outputs;  // as the model has them
  std::unique_ptr<Graph> graph;
  Values nodes;                            // the live nodes that compute something, in order
  std::map<size_t, std::string> refusals;  // by place in `steps`: what the backend refuses at these shapes
  std::map<std::string, int> rewrites;     // how often each applied
  TuningConfig config;
  qnn::CompilerSettings compiler;  // the target's, as the recipe changes them
  bool is_adapted = false;         // an NPU rewrite or a tuned setting applies
  Digest tuning_key{};             // in the cache
  std::optional<Tuning> tuning;
};

// Goes without the NPU rewrites if the backend refuses more with them.
LoweredGraph LowerSubgraph(const Subgraph& subgraph, InputSpecs inputs, const Target& target, Setup& setup,
                           const TuningConfig& config);

// The steps [begin, end), as one QNN graph.
struct Segment {
  size_t begin, end;
  std::string why_on_cpu;  // empty if it runs on the session's backend
};
// They cover the steps, with one for each refusal.
std::vector<Segment> SegmentsAroundRefusals(const LoweredGraph& lowered);

// The program's stages lack their ports until the graphs are compiled.
struct StagedProgram {
  Program program;
  std::vector<StageGraph> graphs;              // one for each stage
  std::vector<std::vector<int>> output_slots;  // of each graph's outputs

  void SetPorts(size_t stage, qnn::GraphPorts ports);
};
// `pieces` are in order. Only if they cover the steps can the program run.
StagedProgram SplitGraph(const LoweredGraph& lowered, const std::vector<Segment>& segments, bool with_sources);

// The ONNX nodes behind a node.
std::vector<std::string> SourcesOf(Value node);

}  // namespace hb
