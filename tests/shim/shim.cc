// The shim's entry point, and its slots for contexts and graphs, where most faults are injected.
#include <unistd.h>

#include <cstring>
#include <mutex>
#include <utility>

#include "base/export.h"
#include "base/library.h"
#include "base/system.h"
#include "cues.h"

namespace hb::shim {
namespace {

using abi::Handle;
using abi::Status;

// A fault in a run may select graphs by their nodes, but a graph is compiled in one process and run in another. So the
// list of nodes is appended to the context binary, after this mark.
constexpr std::string_view kTrailerMark = "\nshim nodes:";

std::mutex mutex;
std::map<Handle, Json> nodes_by_context;  // each by its graph's name
std::map<Handle, std::pair<Handle, std::string>> graphs;
std::map<Handle, uint64_t> loaded;  // the size of each live context that came from a binary

Json NodesOf(Handle graph) {
  const std::lock_guard lock(mutex);
  const auto& [context, name] = graphs[graph];
  return nodes_by_context[context].value(name, Json::array());
}

Status Track(Status status, Handle context, const char* name, const Handle* graph) {
  const std::lock_guard lock(mutex);
  if (status == abi::kSuccess) graphs[*graph] = {context, name};
  return status;
}

Status Track(Status status, const Handle* context, Json nodes) {
  const std::lock_guard lock(mutex);
  if (status == abi::kSuccess) nodes_by_context[*context] = std::move(nodes);
  return status;
}

std::string Trailer(Handle context) {
  const Json faults = Cues().value("faults", Json::array());
  const bool is_needed =
      std::any_of(faults.begin(), faults.end(), [](const Json& fault) { return fault["call"] == "execute"; });
  const std::lock_guard lock(mutex);
  return is_needed ? std::string(kTrailerMark) + nodes_by_context[context].dump() : "";
}

// The configs to forward. While the cues fake a chip, none are, because the emulator would refuse them.
abi::Configs Passed(abi::Configs configs) { return Cues().contains("chip") ? nullptr : configs; }

bool HasRoomFor(uint64_t size) {
  const Json room = Cues().value("room", Json::object());
  const std::lock_guard lock(mutex);
  for (const auto& [context, bytes] : loaded) size += bytes;
  return loaded.size() < room.value("contexts", SIZE_MAX) && size <= room.value("bytes", UINT64_MAX);
}

Status FreeContext(Handle context, Handle profile) {
  if (const std::lock_guard lock(mutex); loaded.erase(context) > 0) {
    Record("unload", {{"context", reinterpret_cast<uint64_t>(context)}});
  }
  return real.context_free(context, profile);
}

Status LoadContext(Handle backend, Handle device, abi::Configs configs, const void* binary, uint64_t size,
                   Handle* context, Handle profile) {
  if (const Status fault = InjectFault("load")) return fault;
  if (!HasRoomFor(size)) return abi::kOutOfMemory;
  const std::string_view bytes(static_cast<const char*>(binary), size);
  const size_t mark = bytes.rfind(kTrailerMark);
  const Status status = real.context_from_binary(backend, device, Passed(configs), binary, std::min<size_t>(mark, size),
                                                 context, profile);
  Record("load", {{"configs", JsonOf(configs)}, {"context", reinterpret_cast<uint64_t>(*context)}, {"size", size}});
  if (const std::lock_guard lock(mutex); status == abi::kSuccess) loaded[*context] = size;
  return Track(status, context,
               mark == std::string_view::npos ? Json::object() : Json::parse(bytes.substr(mark + kTrailerMark.size())));
}

Status AddNode(Handle graph, abi::OpConfig op) {
  const Json node = {{"op", op.type}, {"name", op.name}};
  if (const Status fault = InjectFault("add_node", Json::array({node}))) return fault;
  const std::string type = Cues().value("swap", Json::object()).value(op.type, op.type);
  op.type = type.c_str();
  const Status status = real.graph_add_node(graph, op);
  const std::lock_guard lock(mutex);
  nodes_by_context[graphs[graph].first][graphs[graph].second].push_back(node);
  return status;
}

Status Execute(Handle graph, const abi::Tensor* given_inputs, uint32_t input_count, abi::Tensor* given_outputs,
               uint32_t output_count, Handle profile, Handle signal) {
  std::vector<abi::Tensor> inputs(given_inputs, given_inputs + input_count),
      outputs(given_outputs, given_outputs + output_count);
  Json formats = Json::array();
  for (abi::Tensor& input : inputs) formats.push_back(std::exchange(input.format, 0));
  Record("execute", {{"registered", ResolveMemory(inputs) + ResolveMemory(outputs)},
                     {"signal", signal != nullptr},
                     {"input_formats", formats}});
  if (const Status fault = InjectFault("execute", NodesOf(graph), reinterpret_cast<uint64_t>(signal))) return fault;
  return real.graph_execute(graph, inputs.data(), input_count, outputs.data(), output_count, profile, nullptr);
}

void FillContextSlots(abi::Functions& slots) {
  slots.log_create = [](abi::LogCallback callback, abi::LogLevel level, Handle* log) {
    SetLog(callback);
    SetLogLevel(level);
    const Status fault = InjectFault("log_create");
    return fault ? fault : real.log_create(callback, level, log);
  };
  slots.log_set_level = [](Handle log, abi::LogLevel level) {
    SetLogLevel(level);
    return real.log_set_level ? real.log_set_level(log, level) : Status{abi::kSuccess};
  };
  slots.context_free = FreeContext;
  slots.backend_build_id = [](const char** id) {
    thread_local std::string pretended;
    pretended = Cues().value("build_id", "");
    *id = pretended.c_str();
    return pretended.empty() ? real.backend_build_id(id) : Status{abi::kSuccess};
  };
  slots.context_create = [](Handle backend, Handle device, abi::Configs configs, Handle* context) {
    Record("context_create", {{"configs", JsonOf(configs)}});
    const Status fault = InjectFault("context_create");
    return fault ? fault
                 : Track(real.context_create(backend, device, Passed(configs), context), context, Json::object());
  };
  slots.context_binary_size = [](Handle context, uint64_t* size) {
    const Status status = real.context_binary_size(context, size);
    *size += Trailer(context).size();
    return status;
  };
  slots.context_binary = [](Handle context, void* buffer, uint64_t size, uint64_t* written) {
    const std::string trailer = Trailer(context);
    const Status status = real.context_binary(context, buffer, size - trailer.size(), written);
    *written += trailer.copy(static_cast<char*>(buffer) + *written, trailer.size());
    return status;
  };
  slots.context_from_binary = LoadContext;
}

bool IsInBlocks(const abi::Tensor& tensor) { return tensor.encoding.kind == abi::Encoding::kPerBlock; }

// Records a block-encoded weight matrix. No library that runs without a device takes one, so tests can only inspect it.
void RecordBlocks(const abi::Tensor& matrix) {
  const auto [block, pairs] = matrix.encoding.per_block;
  const auto* bytes = static_cast<const uint8_t*>(matrix.data);
  Json details = {{"type", matrix.type},
                  {"dims", {matrix.dims[0], matrix.dims[1]}},
                  {"block", {block[0], block[1]}},
                  {"bytes", std::vector(bytes, bytes + matrix.size)}};
  for (size_t i = 0; i < matrix.dims[0] / block[0] * (matrix.dims[1] / block[1]); ++i) {
    details["pairs"].push_back({pairs[i].scale, pairs[i].offset});
  }
  Record("blocks", details);
}

void FillGraphSlots(abi::Functions& slots) {
  slots.tensor_create = [](Handle graph, abi::Tensor* tensor) {
    if (IsInBlocks(*tensor)) RecordBlocks(*tensor);
    return real.tensor_create(graph, tensor);
  };
  slots.validate_op = [](Handle backend, abi::OpConfig op) -> Status {
    if (op.input_count > 1 && IsInBlocks(op.inputs[1]) && Cues().value("blocks", false)) return abi::kSuccess;
    const Status fault = InjectFault("validate", Json::array({{{"op", op.type}, {"name", op.name}}}));
    return fault ? fault : real.validate_op(backend, op);
  };
  slots.graph_create = [](Handle context, const char* name, abi::Configs configs, Handle* graph) {
    Record("graph_create", {{"configs", JsonOf(configs)}});
    return Track(real.graph_create(context, name, configs, graph), context, name, graph);
  };
  slots.graph_retrieve = [](Handle context, const char* name, Handle* graph) {
    return Track(real.graph_retrieve(context, name, graph), context, name, graph);
  };
  slots.graph_add_node = AddNode;
  slots.graph_finalize = [](Handle graph, Handle profile, Handle signal) {
    Record("finalize", {{"pid", getpid()}, {"nodes", NodesOf(graph)}});
    const Status fault = InjectFault("finalize", NodesOf(graph));
    return fault ? fault : real.graph_finalize(graph, profile, signal);
  };
  slots.graph_execute = Execute;
}

abi::Provider MakeProvider() {
  const Json cues = Cues();
  const abi::Provider** providers = nullptr;
  uint32_t count = 0;
  WithoutStandardOutput([&] {
    Library(PathOf(cues["real"].get<std::string>())).Find<abi::GetProviders>(abi::kGetProviders)(&providers, &count);
  });
  std::memcpy(&real, &providers[0]->functions, offsetof(abi::Functions, later));
  abi::Provider provider{cues.value("backend_id", providers[0]->backend_id), "shim", providers[0]->core_version,
                         providers[0]->backend_version, real};
  provider.core_version.minor = cues.value("api_minor", provider.core_version.minor);
  FillContextSlots(provider.functions);
  FillGraphSlots(provider.functions);
  FillDeviceSlots(provider.functions);
  return provider;
}

}  // namespace
}  // namespace hb::shim

HEXBRIDGE_EXPORT hb::abi::Status QnnInterface_getProviders(const hb::abi::Provider*** providers, uint32_t* count) {
  static const hb::abi::Provider provider = hb::shim::MakeProvider();
  static const hb::abi::Provider* list[] = {&provider};
  *providers = list;
  *count = 1;
  return hb::abi::kSuccess;
}
