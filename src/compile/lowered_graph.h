// A subgraph at one set of shapes, imported and rewritten into primitives that a target takes.
#pragma once

#include "base/diagnostics.h"
#include "compile/settings.h"
#include "compile/subgraph.h"
#include "compile/tune/config.h"
#include "device/target.h"

namespace hb {

struct LoweredGraph {
  const Subgraph* subgraph;
  std::string graph_name;  // for QNN
  InputSpecs inputs;
  std::vector<TensorType> outputs;  // as the model has them
  std::unique_ptr<Graph> graph;
  Values nodes;                         // the live nodes that compute something, in order
  std::map<size_t, Refusal> refusals;   // by index in `nodes`: what the backend refuses at these shapes
  std::map<std::string, int> rewrites;  // how often each applied, if a report wants to know
  TuningConfig config;
  qnn::CompilerSettings compiler;  // the target's, as `config` changes them
  bool is_adapted = false;         // an NPU rewrite or a tuned setting applies, so a failure may be of our making
  Digest tuning_key{};             // where the cache keeps `tuning`
  std::optional<Tuning> tuning;
};

// If the backend refuses more nodes with the NPU rewrites than without, it drops them, with a warning. Throws as
// ImportAt does.
LoweredGraph LowerSubgraph(const Subgraph& subgraph, InputSpecs inputs, const Target& target,
                           const TuningConfig& config, const CompileSettings& settings, Diagnostics& diagnostics);

// The names of the ONNX nodes whose work a node does.
std::vector<std::string> SourcesOf(Value node);

}  // namespace hb
