#include "qnn/client/context.h"

#include <list>

#include "qnn/abi/htp.h"
#include "qnn/client/compose.h"
#include "qnn/client/shared_memory.h"
#include "qnn/client/status.h"

namespace hb::qnn {
namespace {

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
  if (backend.kind == kHtp) tenancy_.emplace(backend, [this] { return Unload(); });
  Load(binary, profile);
}

Context::~Context() {
  // The tenancy ends only after the memory is free, and the lock keeps other loads from unloading this one meanwhile.
  if (const std::lock_guard lock(mutex_); handle_) Free();
  tenancy_.reset();
}

void Context::Load(const Blob& binary, abi::Handle profile) {
  if (!tenancy_) return Create(&binary, profile);
  try {
    evictions_ += tenancy_->MoveIn([&] { Create(&binary, profile); });
  } catch (const BackendError& error) {
    if (!error.is_exhaustion()) throw;
    throw BackendError(error.cause,
                       fmt::format("The NPU has no room for these {}, and no idle graph of this process is left to "
                                   "unload. Close other applications that use it, or use smaller shapes, quantised "
                                   "weights or a model in several parts.",
                                   HumanBytes(binary.size)),
                       error.code);
  }
}

void Context::Reload() {
  Blob binary;
  try {
    binary = reload_();
  } catch (const Error& error) {
    Fail("The graph is no longer on the NPU, and cannot be loaded again: {}. Create a new session.", error.what());
  }
  Load(binary, nullptr);
  ++generation_;
  try {
    for (auto& [name, handle] : graphs_) handle = Retrieve(name);
  } catch (const Error&) {
    Free();
    throw;
  }
}

Tenancy::Answer Context::Unload() {
  // The members of a group depend on each other's buffer.
  if (!reload_ || settings_.spill_fill.group) return Tenancy::Answer::kStays;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return Tenancy::Answer::kBusy;
  try {
    reload_();
  } catch (const Error&) {
    // Its file is gone, so it could never come back.
    return Tenancy::Answer::kStays;
  }
  Free();
  return Tenancy::Answer::kLeft;
}

void Context::Create(const Blob* binary, abi::Handle profile) {
  using Htp = abi::HtpContextConfig;
  ConfigList<Htp> configs;
  SpillFillGroup* group = binary ? settings_.spill_fill.group.get() : nullptr;
  std::unique_lock<std::mutex> joining;
  if (backend.kind == kHtp) {
    if (settings_.priority != ContextSettings().priority) configs.Add(PriorityConfig(settings_.priority));
    if (settings_.share_weights && !binary) configs.AddCustom({Htp::kShareWeights, {1}});
    if (settings_.extended_udma) configs.AddCustom({Htp::kExtendedUdma, {1}});
  }
  if (backend.is_real_npu()) {
    if (settings_.is_only_saved && !binary) configs.AddCustom({Htp::kPrepareOnly, {1}});
    if (settings_.reused_io_limit_mb > 0 && binary)
      configs.AddCustom({Htp::kReusedIoLimit, {settings_.reused_io_limit_mb}});
  }
  if (group) {
    joining = std::unique_lock(group->mutex);
    // A buffer cannot grow, so a context that needs a larger one begins the group anew.
    if (!group->first || group->bytes < settings_.spill_fill.bytes) {
      group->first = nullptr;
      group->bytes = settings_.spill_fill.bytes;
    }
    configs.AddCustom({Htp::kSpillFillGroup, {reinterpret_cast<uint64_t>(group->first), group->bytes}});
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
  if (group) group_first_ = group->first = group->first ? group->first : made;
}

void Context::Free() {
  if (!handle_) return;
  if (uses_shared_memory_) DeregisterSharedMemory(handle_);
  if (SpillFillGroup* group = settings_.spill_fill.group.get()) {
    if (const std::lock_guard lock(group->mutex); group->first == handle_) group->first = nullptr;
  }
  backend.call.context_free(std::exchange(handle_, nullptr), nullptr);
  if (tenancy_) tenancy_->MoveOut();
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
  if (graphs_.contains(graph)) return;
  if (!handle_) Reload();
  graphs_.emplace(graph, Retrieve(graph));
}

abi::Status Context::ExecuteOnce(const Request& request) {
  const abi::Handle graph = graphs_.at(request.graph);
  if (tenancy_) tenancy_->Touch();
  if (backend.is_ours()) {
    return backend.extension->execute(graph, request.inputs.data(), request.inputs.size(), request.outputs.data(),
                                      request.outputs.size(), request.profile, request.pool);
  }
  std::vector<abi::Tensor> inputs(request.inputs.begin(), request.inputs.end());
  std::vector<abi::Tensor> outputs(request.outputs.begin(), request.outputs.end());
  if (uses_shared_memory_) {
    for (auto* tensors : {&inputs, &outputs}) {
      for (abi::Tensor& tensor : *tensors) RegisterIfShared(backend, handle_, tensor);
    }
  }
  return backend.call.graph_execute(graph, inputs.data(), inputs.size(), outputs.data(), outputs.size(),
                                    request.profile, request.signal);
}

void Context::Execute(const Request& request) {
  std::optional<uint64_t> lost;  // the generation that a restart of the NPU has ended
  if (const std::shared_lock running(mutex_); handle_) {
    const abi::Status status = ExecuteOnce(request);
    if ((status & 0xFFFF) != abi::kRestarted || !reload_) return Check(status, "Executing");
    lost = generation_;
  }
  // This run keeps the lock, so that the context is not unloaded again before it has run.
  const std::lock_guard changing(mutex_);
  // Several threads may meet the same restart, and only the first of them reloads the context.
  if (lost == generation_) {
    if (SpillFillGroup* group = settings_.spill_fill.group.get()) {
      if (const std::lock_guard lock(group->mutex); group->first == group_first_) group->first = nullptr;
    }
    Free();
  }
  if (!handle_) Reload();
  Check(ExecuteOnce(request), "Executing");
}

void Context::SetPriority(uint32_t priority) {
  const std::lock_guard lock(mutex_);
  const abi::Config config = PriorityConfig(priority);
  const abi::Config* configs[] = {&config, nullptr};
  if (handle_) Check(backend.call.context_set_config(handle_, configs), "Setting the context's priority");
  settings_.priority = priority;
}

}  // namespace hb::qnn
