#include "qnn/client/context.h"

#include <list>

#include "qnn/abi/htp.h"
#include "qnn/client/compose.h"
#include "qnn/client/shared_memory.h"
#include "qnn/client/status.h"

namespace hb::qnn {
namespace {

// The first live context of those that share a spill-fill buffer, and that buffer's size.
struct SpillFillGroup {
  std::mutex mutex;
  abi::Handle first = nullptr;
  uint64_t bytes = 0;
} spill_fill;

abi::Config PriorityConfig(uint32_t priority) {
  abi::Config config{abi::Config::kContextPriority};
  config.number = priority;
  return config;
}

}  // namespace

Context::Context(Backend& owner, const ContextSettings& settings) : backend(owner), settings_(settings) {
  Create(nullptr, nullptr);
}

Context::Context(Backend& owner, const ContextSettings& settings, const Blob& binary, std::function<Blob()> reload,
                 abi::Handle profile)
    : backend(owner), settings_(settings), reload_(std::move(reload)) {
  Create(&binary, profile);
}

Context::~Context() { Free(); }

void Context::Create(const Blob* binary, abi::Handle profile) {
  using Htp = abi::HtpContextConfig;
  ConfigList<Htp> configs;
  std::unique_lock group(spill_fill.mutex, std::defer_lock);
  if (backend.kind == kHtp) {
    if (settings_.priority != ContextSettings().priority) configs.Add(PriorityConfig(settings_.priority));
    if (settings_.share_weights && !binary) configs.AddCustom({Htp::kShareWeights, {1}});
    if (settings_.extended_udma) configs.AddCustom({Htp::kExtendedUdma, {1}});
    if (settings_.spill_fill_bytes > 0 && binary) {
      group.lock();
      if (!spill_fill.first || spill_fill.bytes < settings_.spill_fill_bytes) {
        spill_fill.first = nullptr;
        spill_fill.bytes = settings_.spill_fill_bytes;
      }
      configs.AddCustom({Htp::kSpillFillGroup, {reinterpret_cast<uint64_t>(spill_fill.first), spill_fill.bytes}});
    }
  }
  const abi::Handle device = backend.Device(settings_.device);
  abi::Handle made = nullptr;
  if (binary) {
    if (!backend.call.context_from_binary) Fail("{} cannot load a context binary.", backend.spec.library);
    Check(backend.call.context_from_binary(backend.handle, device, configs.get(), binary->data(), binary->size, &made,
                                           profile),
          "Loading the context binary");
  } else {
    Check(backend.call.context_create(backend.handle, device, configs.get(), &made), "Creating a context");
  }
  handle_ = made;
  if (group.owns_lock() && !spill_fill.first) spill_fill.first = made;
}

void Context::Free() {
  if (!handle_) return;
  if (uses_shared_memory_) DeregisterSharedMemory(handle_);
  if (settings_.spill_fill_bytes > 0) {
    if (const std::lock_guard lock(spill_fill.mutex); spill_fill.first == handle_) spill_fill.first = nullptr;
  }
  backend.call.context_free(std::exchange(handle_, nullptr), nullptr);
  graphs_.clear();
}

GraphPorts Context::Add(const Graph& graph, const GraphNames& names, const CompilerSettings& compiler, bool lend,
                        abi::Handle profile) {
  const std::lock_guard lock(mutex_);
  const auto [handle, ports] = Compose(backend, handle_, graph, names, compiler, lend, profile);
  graphs_[names.graph] = handle;
  return ports;
}

Blob Context::Binary() const {
  const std::lock_guard lock(mutex_);
  uint64_t size = 0, written = 0;
  if (!backend.call.context_binary_size) Fail("{} cannot save a context binary.", backend.spec.library);
  Check(backend.call.context_binary_size(handle_, &size), "Measuring the context binary");
  auto bytes = Allocate(size);
  Check(backend.call.context_binary(handle_, bytes.get(), size, &written), "Saving the context binary");
  return {std::move(bytes), std::min(size, written)};
}

abi::Handle Context::Retrieve(const std::string& graph) {
  abi::Handle handle = nullptr;
  Check(backend.call.graph_retrieve(handle_, graph.c_str(), &handle), fmt::format("Finding the graph {}", graph));
  return handle;
}

bool Context::Has(const std::string& graph) const {
  const std::shared_lock lock(mutex_);
  return graphs_.contains(graph);
}

void Context::Expect(const std::string& graph) {
  const std::lock_guard lock(mutex_);
  if (!graphs_.contains(graph)) graphs_.emplace(graph, Retrieve(graph));
}

abi::Status Context::ExecuteOnce(const Request& request) {
  const auto found = graphs_.find(request.graph);
  if (found == graphs_.end())
    Fail("The NPU restarted, and the context could not be loaded again. Create a new session.");
  if (backend.is_ours()) {
    return backend.extension->execute(found->second, request.inputs.data(), request.inputs.size(),
                                      request.outputs.data(), request.outputs.size(), request.profile, request.pool);
  }
  std::vector<abi::Tensor> inputs(request.inputs.begin(), request.inputs.end());
  std::vector<abi::Tensor> outputs(request.outputs.begin(), request.outputs.end());
  if (uses_shared_memory_) {
    for (auto* tensors : {&inputs, &outputs}) {
      for (abi::Tensor& tensor : *tensors) RegisterIfShared(backend, handle_, tensor);
    }
  }
  return backend.call.graph_execute(found->second, inputs.data(), inputs.size(), outputs.data(), outputs.size(),
                                    request.profile, request.signal);
}

void Context::Execute(const Request& request) {
  std::shared_lock running(mutex_);
  abi::Status status = ExecuteOnce(request);
  if ((status & 0xFFFF) == abi::kRestarted && reload_) {
    const uint64_t stale = generation_;
    running.unlock();
    // Several threads may meet the same restart, and only the first of them reloads the context.
    if (const std::lock_guard changing(mutex_); generation_ == stale) {
      ++generation_;
      auto graphs = graphs_;
      Free();
      const Blob binary = reload_();
      Create(&binary, nullptr);
      for (auto& [name, handle] : graphs) handle = Retrieve(name);
      graphs_ = std::move(graphs);
    }
    running.lock();
    status = ExecuteOnce(request);
  }
  Check(status, "Executing");
}

void Context::SetPriority(uint32_t priority) {
  const std::lock_guard lock(mutex_);
  const abi::Config config = PriorityConfig(priority);
  const abi::Config* configs[] = {&config, nullptr};
  Check(backend.call.context_set_config(handle_, configs), "Setting the context's priority");
  settings_.priority = priority;
}

}  // namespace hb::qnn
