// Compiling, as a function from bytes to bytes, so that it can run in another process and be cached.
#pragma once

#include "device/target.h"
#include "program/program.h"

namespace hb {

struct NamedGraph {
  std::unique_ptr<Graph> graph;
  qnn::GraphNames names;
  qnn::CompilerSettings compiler;
};

// Graphs that go into one context.
std::string EncodeJob(const Target& target, const qnn::ContextSettings& settings, qnn::Profiling profiling,
                      const std::vector<const NamedGraph*>& graphs);
// Equal for equal jobs. It makes no copy of the weights, which would be most of the cost of a start from the cache.
Digest KeyOfJob(const Target& target, const qnn::ContextSettings& settings, qnn::Profiling profiling,
                const std::vector<const NamedGraph*>& graphs);

struct CompiledGraph {
  qnn::GraphPorts ports;
  qnn::Events events;
};

struct JobResult {
  std::vector<CompiledGraph> graphs;
  Blob binary;
};
void Put(ByteWriter& out, const JobResult& result);
JobResult GetJobResult(ByteReader& in);

// In this process. `starting` hears the number of each graph as its turn comes.
JobResult RunJob(const Blob& job, const std::function<void(size_t graph)>& starting);

// The compiler refused a graph that had passed validation, crashed on it, or ran out of time.
struct CompileFailure : Error {
  CompileFailure(const std::string& text, bool late) : Error(text), timed_out(late) {}
  bool timed_out;
};

}  // namespace hb
