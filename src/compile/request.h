// Compiling, as a function from bytes to bytes, so that it can run in another process and be cached.
#pragma once

#include "device/target.h"
#include "program/program.h"

namespace hb {

struct StageGraph {
  std::unique_ptr<Graph> graph;
  qnn::GraphNames names;
  qnn::CompilerSettings compiler;
};

// Graphs that go into one context.
std::string EncodeRequest(const Target& target, const qnn::ContextSettings& settings, qnn::Profiling profiling,
                          const std::vector<const StageGraph*>& graphs);
// Equal for equal jobs. It makes no copy of the weights, which would be most of the cost of a start from the cache.
Digest KeyOfRequest(const Target& target, const qnn::ContextSettings& settings, qnn::Profiling profiling,
                    const std::vector<const StageGraph*>& graphs);

struct CompiledStage {
  qnn::GraphPorts ports;
  qnn::Events events;
};

struct CompileResult {
  std::vector<CompiledStage> graphs;
  Blob binary;
};
void Put(ByteWriter& out, const CompileResult& result);
CompileResult GetCompileResult(ByteReader& in);

// In this process. `starting` hears the number of each graph as its turn comes.
CompileResult CompileRequestHere(const Blob& request, const std::function<void(size_t graph)>& starting);

// The compiler refused a graph that had passed validation, crashed on it, or ran out of time.
struct CompileFailure : Error {
  CompileFailure(const std::string& text, bool late) : Error(text), timed_out(late) {}
  bool timed_out;
};

}  // namespace hb
