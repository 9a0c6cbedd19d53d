// What one of our backends supplies. The QNN entry points around it are shared.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "ir/graph.h"
#include "qnn/abi/extension.h"

namespace hb::backend {

struct StepTime {
  // "<kernel>", then for each QNN node whose work it does, a newline and that node's name.
  std::string label;
  uint64_t microseconds;
};

struct RunRequest {
  std::span<const void* const> inputs;  // by the index of the input node; aligned only as their elements are
  std::span<void* const> outputs;       // in the order of Graph::outputs
  const abi::ThreadPool* pool;          // null for the calling thread alone
  std::vector<StepTime>* times;         // filled in if not null
};

// A finalized graph. Several threads may run it at once.
class Plan {
 public:
  virtual ~Plan() = default;
  virtual void Run(const RunRequest& request) const = 0;
};

// One for each backend handle. It outlives its plans, and holds what they share. Several threads may call it at once.
class Engine {
 public:
  virtual ~Engine() = default;
  // Throws Unsupported, with the reason, if Compile could not take this node.
  virtual void Validate(Value node) const = 0;
  // May rewrite `graph`. An output may be any node, an input or a constant too, and may be listed twice.
  // Constants can be read only during this call, and reading one is slow: keep what is made from it under its key.
  virtual std::unique_ptr<Plan> Compile(Graph& graph) = 0;
};

// Each backend library defines these two.
struct Identity {
  uint32_t backend_id;
  const char* name;
  const char* (*describe_devices)() = nullptr;  // as in abi::Extension; it must not throw
};
extern const Identity kIdentity;
// Throws Error, saying what to do, if there is no device.
std::unique_ptr<Engine> MakeEngine(const abi::BackendSettings& settings);

}  // namespace hb::backend
