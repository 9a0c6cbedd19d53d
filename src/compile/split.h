// Splitting a lowered graph into stages. There is usually one; a node that the backend cannot compile becomes a stage
// of its own on our CPU backend, because ONNX Runtime can no longer take it back. So does each piece for the host.
#pragma once

#include "compile/lowered_graph.h"
#include "compile/request.h"

namespace hb {

// The nodes [begin, end) of a lowered graph, which become one stage.
struct Segment {
  size_t begin, end;
  std::optional<Refusal> why_on_cpu;  // null if it runs on the session's backend
  bool is_host_part = false;          // it is on the CPU by our own choice, and `why_on_cpu` is null

  bool is_on_cpu() const { return why_on_cpu || is_host_part; }
};
// They cover the nodes, with one for each refusal, and none that spans two pieces, a long recurrence, or more weights
// than a context holds.
std::vector<Segment> SegmentsAroundRefusals(const LoweredGraph& lowered);

// A program, and the graph of each of its stages. The stages lack their ports until the graphs are compiled.
struct StagedProgram {
  Program program;
  std::vector<StageGraph> graphs;
  std::vector<std::vector<int>> output_slots;  // of each graph's outputs

  void SetPorts(size_t stage, qnn::GraphPorts ports);
};

// Whether stages list the ONNX nodes behind each QNN node, which only a detailed profile needs.
enum class SourceNames : uint8_t { kOmit, kKeep };

// `segments` are in order. The program can run only if they cover the nodes.
StagedProgram SplitGraph(const LoweredGraph& lowered, const std::vector<Segment>& segments,
                         SourceNames names = SourceNames::kOmit);

}  // namespace hb
