// Compiling for Qualcomm's backends, as a function from bytes to bytes: a request gives a result. That lets it run in
// another process, and be cached.
#pragma once

#include "device/target.h"
#include "program/program.h"

namespace hb {

// What becomes one QNN graph.
struct StageGraph {
  std::unique_ptr<Graph> graph;
  qnn::GraphNames names;
  qnn::CompilerSettings compiler;
};

// Graphs that go into one context.
struct CompileRequest {
  const Target& target;
  qnn::ContextSettings settings;
  qnn::Profiling profiling;
  std::vector<const StageGraph*> graphs;

  std::string Encode() const;
  // Equal for equal requests. It makes no copy of the weights, which would be most of the cost of a start from the
  // cache.
  Digest Key() const;
};

struct CompiledStage {
  qnn::GraphPorts ports;
  qnn::Events events;
};

struct CompileResult {
  std::vector<CompiledStage> graphs;
  Blob binary;  // of the context
};
void Put(ByteWriter& out, const CompileResult& result);
CompileResult GetCompileResult(ByteReader& in);

// Compiles an encoded request in this process. Throws CompileFailure. `starting` hears the number of each graph as its
// turn comes.
CompileResult CompileRequestHere(const Blob& request, const std::function<void(size_t graph)>& starting);

// The compiler refused a graph that had passed validation, crashed on it, or ran out of time.
struct CompileFailure : Error {
  CompileFailure(RefusalKind why, const std::string& text) : Error(text), kind(why) {}
  bool timed_out() const { return kind == RefusalKind::kCompileTimeout; }
  RefusalKind kind;
};
// How the texts of those last two begin.
inline constexpr std::string_view kCompilerCrashed = "The compiler crashed",
                                  kCompilerStopped = "The compiler was stopped";

}  // namespace hb
