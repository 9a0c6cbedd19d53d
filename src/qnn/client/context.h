// A QNN context: graphs that are built into it, or loaded with it from a binary.
#pragma once

#include <memory>
#include <shared_mutex>
#include <span>

#include "base/blob.h"
#include "qnn/client/profile.h"

namespace hb::qnn {

// An input or output of a QNN graph.
struct Port {
  std::string name;
  TensorType type;  // as the backend was told it
  uint32_t id = 0;  // the backend's
  int index = 0;    // of the IR's input or output. Several ports may read one input.
};

struct GraphPorts {
  std::string name;
  std::vector<Port> inputs, outputs;
};

// The names of a graph and of its inputs and outputs, by index.
struct GraphNames {
  std::string graph;
  std::vector<std::string> inputs, outputs;
};

// For HTP's compiler. Zero leaves a choice to it.
struct CompilerSettings {
  int32_t vtcm_mb = 0;
  int32_t optimization_level = 0;
  int32_t cores = 0;
  int32_t preset = -1;  // its key P, at level 3; -1 for none
};

struct ContextSettings {
  DeviceSpec device;
  uint32_t priority = 100;
  bool share_weights = false, extended_udma = false;
  // Contexts that are loaded with this size share one scratch buffer.
  uint64_t spill_fill_bytes = 0;
};

// The place in Graph::Order of the node that a profile's label or a log line names, and where that name ends.
std::optional<std::pair<size_t, size_t>> NodeNamedAt(std::string_view text);
std::string NodeName(size_t place, std::string_view origin);

class Context {
 public:
  Context(Backend& backend, const ContextSettings& settings);
  // `reload` gives the binary again if the NPU restarts.
  Context(Backend& backend, const ContextSettings& settings, const Blob& binary, std::function<Blob()> reload,
          abi::Handle profile);
  Context(const Context&) = delete;
  ~Context();

  // The graph's outputs must be distinct computed nodes. With `lend`, our backends read weights only if they lack
  // them, and the context cannot be saved.
  GraphPorts Add(const Graph& graph, const GraphNames& names, const CompilerSettings& compiler, bool lend,
                 abi::Handle profile);
  Blob Binary() const;

  struct Request {
    const std::string& graph;
    std::span<abi::Tensor> inputs, outputs;
    const abi::ThreadPool* pool;
    abi::Handle profile, signal;
  };
  // Any number of threads may call it. After an NPU restart it loads the context again, and retries once.
  void Execute(const Request& request);
  // Whether the graph was added or expected.
  bool Has(const std::string& graph) const;
  // Throws unless the context has the graph.
  void Expect(const std::string& graph);
  void SetPriority(uint32_t priority);
  // Tensors in memory from the shared allocator are registered, and not copied.
  void UseSharedMemory() { uses_shared_memory_ = true; }

  Backend& backend;

 private:
  void Create(const Blob* binary, abi::Handle profile);
  void Free();
  abi::Handle Retrieve(const std::string& graph);
  abi::Status ExecuteOnce(const Request& request);

  ContextSettings settings_;
  std::function<Blob()> reload_;
  bool uses_shared_memory_ = false;
  mutable std::shared_mutex mutex_;  // held exclusively to change what follows
  abi::Handle handle_ = nullptr;
  std::map<std::string, abi::Handle> graphs_;
  uint64_t generation_ = 0;
};

}  // namespace hb::qnn
