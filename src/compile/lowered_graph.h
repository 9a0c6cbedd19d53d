// A subgraph at one set of shapes, imported and rewritten into primitives that a target takes.
#pragma once

#include "base/diagnostics.h"
#include "compile/settings.h"
#include "compile/subgraph.h"
#include "compile/tune/config.h"
#include "device/target.h"
#include "passes/placement/pieces.h"

namespace hb {

// ONNX nodes that run on the host, although the backend would take them.
struct NamedHostPart {
  Refusal why;
  std::vector<std::string> nodes;
};

struct LoweredGraph : Pieces {
  const Subgraph* subgraph;
  std::string graph_name;  // for QNN
  InputSpecs inputs;
  std::vector<TensorType> outputs;  // as the model has them
  std::unique_ptr<Graph> graph;
  Placement placement;
  std::vector<NamedHostPart> host_parts;
  std::map<size_t, Refusal> refusals;   // by index in `nodes`: what the backend refuses at these shapes
  std::map<std::string, int> rewrites;  // how often each applied, if a report wants to know
  TuningConfig config;
  bool has_npu_rewrites = false;    // those of `config` may have been dropped
  qnn::CompilerSettings compiler;   // the target's, as `config` changes them
  bool is_compiled_slowly = false;  // by HTP's compiler, whose time grows faster than the graph
  uint64_t most_weight_bytes = 0;   // in one context; zero for no limit
  bool is_adapted = false;          // an NPU rewrite or a tuned setting applies, so a failure may be of our making
  Digest tuning_key{};              // where the cache keeps `tuning`
  std::optional<Tuning> tuning;
};

// If the backend refuses more nodes with the NPU rewrites than without, it drops them, with a warning. Throws as
// ImportAt does.
LoweredGraph LowerSubgraph(const Subgraph& subgraph, InputSpecs inputs, const Target& target,
                           const TuningConfig& config, const Placement& placement, const CompileSettings& settings,
                           Diagnostics& diagnostics);
// The graph that LowerSubgraph cuts into pieces, to whose nodes a Placement refers.
std::unique_ptr<Graph> PrepareSubgraph(const Subgraph& subgraph, const InputSpecs& inputs, const Target& target,
                                       const TuningConfig& config, const CompileSettings& settings);
// The config that `lowered` really has.
TuningConfig AppliedConfig(const LoweredGraph& lowered);
// The nodes of the pieces that are meant for the backend.
Values BackendNodes(const LoweredGraph& lowered);

// The names of the ONNX nodes whose work a node does.
std::vector<std::string> SourcesOf(Value node);

}  // namespace hb
