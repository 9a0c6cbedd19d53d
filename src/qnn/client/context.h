// A QNN context, which holds compiled graphs and runs them. Graphs are either added to it, or loaded with it from a
// binary.
#pragma once

#include <memory>
#include <shared_mutex>
#include <span>

#include "base/blob.h"
#include "qnn/client/npu_memory.h"
#include "qnn/client/profile.h"

namespace hb::qnn {

// An input or output of a QNN graph.
struct Port {
  std::string name;
  TensorType type;  // as it was declared to the backend
  uint32_t id = 0;  // the backend's id for the tensor
  int index = 0;    // of the IR's input or output. Several ports may read one input.
  // QNN's number for the order of the elements; 0 is dense. Only a binary from another tool has others, so it is never
  // stored. The application supplies and gets the bytes in that order.
  uint32_t format = 0;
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

// The settings of HTP's compiler. Zero leaves a choice to the compiler.
struct CompilerSettings {
  int32_t vtcm_mb = 0;
  int32_t optimization_level = 0;
  int32_t cores = 0;
  int32_t preset = -1;  // the compiler's key "P", at optimization level 3; -1 for none
};

// Contexts that are loaded into one group share a scratch buffer, for what spills out of on-chip memory.
struct SpillFillGroup {
  std::mutex mutex;
  abi::Handle first = nullptr;  // the live context that the others register with
  uint64_t bytes = 0;           // the size of its buffer
};

struct SpillFill {
  std::shared_ptr<SpillFillGroup> group;  // null for a buffer of the context's own
  uint64_t bytes = 0;                     // the most that any member needs
};

struct ContextSettings {
  DeviceSpec device;
  uint32_t priority = 100;
  bool share_weights = false, extended_udma = false;
  bool is_only_saved = false;  // its graphs never run in it, so they take no memory on the NPU
  uint64_t reused_io_limit_mb = 0;
  SpillFill spill_fill;
};

// If `text`, such as a profile's label or a log line, starts with a name from NodeName, returns that node's index in
// Graph::Order and the length of the name.
std::optional<std::pair<size_t, size_t>> NodeNamedAt(std::string_view text);
// The name under which a node is given to the backend: "hb<its index in Graph::Order>_<origin>".
std::string NodeName(size_t place, std::string_view origin);

class Context {
 public:
  // Creates an empty context, for graphs to be added to.
  Context(Backend& backend, const ContextSettings& settings);
  // Loads a context from `binary`. `reload` gives the binary again, so that the context outlives a restart of the NPU,
  // and can be unloaded between its runs to make room for another.
  Context(Backend& backend, const ContextSettings& settings, const Blob& binary, std::function<Blob()> reload,
          abi::Handle profile);
  Context(const Context&) = delete;
  ~Context();

  // Builds and finalizes a graph, whose outputs must be distinct computed nodes. With `lend`, our backends read weights
  // only if they lack them, and the context cannot be saved.
  GraphPorts Add(const Graph& graph, const GraphNames& names, const CompilerSettings& compiler, bool lend,
                 abi::Handle profile);
  // Saves the context, with all its graphs, as a context binary.
  Blob Binary() const;

  struct Request {
    const std::string& graph;
    std::span<abi::Tensor> inputs, outputs;
    const abi::ThreadPool* pool;
    abi::Handle profile, signal;
  };
  // Runs a graph that was added or expected. Any number of threads may call it. After an NPU restart it loads the
  // context again, and retries once.
  void Execute(const Request& request);
  // Whether the graph was added or expected.
  bool Has(const std::string& graph) const;
  // Looks a graph up in the loaded binary, so that it can be executed. Throws if the context has no such graph.
  void Expect(const std::string& graph);
  void SetPriority(uint32_t priority);
  // How many other contexts were unloaded to make room for this one, since the last call.
  int TakeEvictions() { return evictions_.exchange(0); }
  // From now on, tensors in memory from AllocateShared are registered with the backend, and not copied.
  void UseSharedMemory() { uses_shared_memory_ = true; }

  Backend& backend;

 private:
  void Create(const Blob* binary, abi::Handle profile);
  void Load(const Blob& binary, abi::Handle profile);
  void Reload();
  Tenancy::Answer Unload();
  void Free();
  abi::Handle Retrieve(const std::string& graph);
  abi::Status ExecuteOnce(const Request& request);

  std::shared_ptr<Backend> owner_ = backend.Share();  // a context that sessions share may outlive the one that made it
  ContextSettings settings_;
  std::function<Blob()> reload_;
  bool uses_shared_memory_ = false;
  mutable std::shared_mutex mutex_;    // held exclusively to change what follows
  abi::Handle handle_ = nullptr;       // null while it is unloaded
  abi::Handle group_first_ = nullptr;  // of the spill-fill group, when this context joined it
  std::map<std::string, abi::Handle> graphs_;
  uint64_t generation_ = 0;  // the number of reloads
  std::atomic<int> evictions_ = 0;
  std::optional<Tenancy> tenancy_;  // for a binary on the NPU
};

}  // namespace hb::qnn
