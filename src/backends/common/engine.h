// The interface that each of our backends implements. The QNN entry points (entry_points.h) are shared: they decode the
// client's operators into an IR graph, have an Engine compile it to a Plan, and run the Plan.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "ir/graph.h"
#include "qnn/abi/extension.h"

namespace hb::backend {

// One row of a detailed profile.
struct StepTime {
  // The kernel's name. For each QNN node whose work the step does, a newline and that node's name follow.
  std::string label;
  uint64_t microseconds;
};

// The buffers and threads of one run. Tensors are dense.
struct RunRequest {
  std::span<const void* const> inputs;  // by the index of the input node; aligned only as their elements are
  std::span<void* const> outputs;       // in the order of Graph::outputs
  const abi::ThreadPool* pool;          // null if the run must stay on the calling thread
  std::vector<StepTime>* times;         // if not null, it gains a row for each step
};

// A compiled graph. Several threads may run it at once.
class Plan {
 public:
  virtual ~Plan() = default;
  virtual void Run(const RunRequest& request) const = 0;
};

// A backend's compiler. There is one for each QNN backend handle. It outlives its plans and holds what they share, such
// as packed weights. Several threads may call it at once.
class Engine {
 public:
  virtual ~Engine() = default;
  // Throws Unsupported, with the reason, if Compile could not take this node.
  virtual void Validate(Value node) const = 0;
  // Compiles `graph`, and may rewrite it on the way. An output may be any node, even an input or a constant, and may be
  // listed twice. Constants can be read only during this call, and reading one is slow, so an engine should cache
  // whatever it makes from a constant under that constant's key.
  virtual std::unique_ptr<Plan> Compile(Graph& graph) = 0;
};

// How a backend introduces itself to a QNN client. Each backend library defines kIdentity and MakeEngine.
struct Identity {
  uint32_t backend_id;
  const char* name;
  const char* (*describe_devices)() = nullptr;  // as in abi::Extension; it must not throw
};
extern const Identity kIdentity;
// Makes the library's engine. If there is no device, it throws an Error that says what to do.
std::unique_ptr<Engine> MakeEngine(const abi::BackendSettings& settings);

}  // namespace hb::backend
