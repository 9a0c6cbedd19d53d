// The QNN function table of our backends. Each QNN handle is a pointer to one of the structs below.
#include "backends/common/entry_points.h"

#include <chrono>
#include <list>
#include <mutex>

#include "backends/common/qnn_graph.h"
#include "base/envelope.h"

namespace hb::backend {
namespace {

using abi::Handle;
using abi::Status;

constexpr Format kContextFormat{"HBCONTXT", 1};

struct LogHandle {
  abi::LogCallback callback = nullptr;

  void Error(const char* format, ...) const {
    if (!callback) return;
    va_list arguments;
    va_start(arguments, format);
    callback(format, abi::LogLevel::kError, 0, arguments);
    va_end(arguments);
  }
};

struct BackendHandle {
  LogHandle log;
  std::unique_ptr<Engine> engine;
};

struct GraphHandle {
  BackendHandle& backend;
  QnnGraph graph;
  template <class... Source>
  GraphHandle(BackendHandle& owner, Source&&... source)
      : backend(owner), graph(*owner.engine, std::forward<Source>(source)...) {}
};

struct ContextHandle {
  BackendHandle& backend;
  std::mutex mutex;
  std::list<GraphHandle> graphs;
  std::string binary;  // the serialized context, kept between the client's calls for its size and for its bytes
};

// One event of a profile. The id that the client gets is the event's address.
struct RecordedEvent {
  abi::ProfileEvent data;
  std::string label;
  std::vector<uint64_t> children;
};

// Holds the events of the latest call that was given this handle.
struct ProfileHandle {
  abi::ProfileLevel level;
  std::list<RecordedEvent> events;
  std::vector<uint64_t> roots;

  uint64_t Add(uint32_t type, uint64_t microseconds, std::string label) {
    RecordedEvent& event =
        events.emplace_back(RecordedEvent{{type, abi::ProfileEvent::kMicroseconds, microseconds}, std::move(label)});
    event.data.identifier = event.label.c_str();
    return reinterpret_cast<uint64_t>(&event);
  }
};

// Runs `body`, and turns an exception into the status `failure`. A QNN status has no text, so the reason goes to the
// log.
Status Guard(const LogHandle& log, abi::Code failure, auto&& body) {
  try {
    body();
    return abi::kSuccess;
  } catch (const std::bad_alloc&) {
    log.Error("out of memory");
    return abi::kOutOfMemory;
  } catch (const std::exception& error) {
    log.Error("%s", error.what());
    return failure;
  }
}

// Runs body(times). If `handle` is a profile and not null, the duration and any times of steps replace its events.
void Timed(Handle handle, uint32_t type, const char* label, auto&& body) {
  auto* profile = static_cast<ProfileHandle*>(handle);
  if (!profile) return body(nullptr);
  std::vector<StepTime> steps;
  const auto start = std::chrono::steady_clock::now();
  body(profile->level == abi::ProfileLevel::kBasic ? nullptr : &steps);
  const auto elapsed = std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::steady_clock::now() - start);
  profile->events.clear();
  profile->roots = {profile->Add(type, elapsed.count(), label)};
  for (StepTime& step : steps) {
    const uint64_t id = profile->Add(abi::ProfileEvent::kNode, step.microseconds, std::move(step.label));
    profile->events.front().children.push_back(id);
  }
}

template <class T>
Status Free(Handle handle) {
  delete static_cast<T*>(handle);
  return abi::kSuccess;
}

template <class T, class... Fields>
Status Create(Handle* handle, Fields&&... fields) {
  if (!handle) return abi::kBadArgument;
  *handle = new (std::nothrow) T{std::forward<Fields>(fields)...};
  return *handle ? abi::kSuccess : abi::kOutOfMemory;
}

Status OnGraph(Handle handle, abi::Code failure, auto&& body) {
  if (!handle) return abi::kBadGraphHandle;
  auto& graph = *static_cast<GraphHandle*>(handle);
  return Guard(graph.backend.log, failure, [&] { body(graph.graph); });
}

Status OnContext(Handle handle, abi::Code failure, auto&& body) {
  if (!handle) return abi::kBadArgument;
  auto& context = *static_cast<ContextHandle*>(handle);
  const std::lock_guard lock(context.mutex);
  return Guard(context.backend.log, failure, [&] { body(context); });
}

Status CreateBackend(Handle log_handle, abi::Configs configs, Handle* handle) {
  if (!handle) return abi::kBadArgument;
  const LogHandle log = log_handle ? *static_cast<LogHandle*>(log_handle) : LogHandle{};
  abi::BackendSettings settings{-1, 0, nullptr};
  for (; configs && *configs; ++configs) {
    if ((*configs)->option == abi::kOwnSettings)
      settings = *static_cast<const abi::BackendSettings*>((*configs)->pointer);
  }
  return Guard(log, abi::kCannotStart, [&] { *handle = new BackendHandle{log, MakeEngine(settings)}; });
}

const std::string& BinaryOf(ContextHandle& context) {
  if (!context.binary.empty()) return context.binary;
  ByteWriter out = BeginEnvelope(kContextFormat);
  out.Put<uint64_t>(context.graphs.size());
  WrittenConstants constants;
  for (const GraphHandle& handle : context.graphs) handle.graph.Save(out, constants);
  return context.binary = SealEnvelope(std::move(out));
}

Status GetBinary(Handle handle, void* buffer, uint64_t size, uint64_t* written) {
  return OnContext(handle, abi::kBadArgument, [&](ContextHandle& context) {
    if (size < BinaryOf(context).size()) Fail("the buffer is too small for the context");
    *written = context.binary.copy(static_cast<char*>(buffer), size);
    std::string().swap(context.binary);
  });
}

Status LoadContext(Handle owner, Handle, abi::Configs, const void* binary, uint64_t size, Handle* handle,
                   Handle profile) {
  if (!owner || !handle || !binary) return abi::kBadArgument;
  auto& backend = *static_cast<BackendHandle*>(owner);
  return Guard(backend.log, abi::kBinaryUnreadable, [&] {
    Timed(profile, abi::ProfileEvent::kInit, "QNN (load binary) time", [&](std::vector<StepTime>*) {
      std::unique_ptr<ContextHandle> context(new ContextHandle{backend});
      ByteReader in = OpenEnvelope(kContextFormat, CopyBlob(binary, size));
      ReadConstants constants;
      for (size_t left = in.GetCount(); left > 0; --left) context->graphs.emplace_back(backend, in, constants);
      *handle = context.release();
    });
  });
}

Status CreateGraph(Handle context_handle, const char* name, abi::Configs, Handle* handle) {
  if (!name || !handle) return abi::kBadGraphArgument;
  return OnContext(context_handle, abi::kBadGraphArgument, [&](ContextHandle& context) {
    context.binary.clear();
    *handle = &context.graphs.emplace_back(context.backend, std::string(name));
  });
}

Status RetrieveGraph(Handle context_handle, const char* name, Handle* handle) {
  if (!name || !handle) return abi::kBadGraphArgument;
  return OnContext(context_handle, abi::kNoSuchGraph, [&](ContextHandle& context) {
    const auto found = std::find_if(context.graphs.begin(), context.graphs.end(),
                                    [&](const GraphHandle& candidate) { return candidate.graph.name() == name; });
    if (found == context.graphs.end()) Fail("the context has no graph named {}", name);
    *handle = &*found;
  });
}

Status Execute(Handle handle, const abi::Tensor* inputs, uint32_t input_count, abi::Tensor* outputs,
               uint32_t output_count, Handle profile, const abi::ThreadPool* pool) {
  return OnGraph(handle, abi::kBadGraphArgument, [&](const QnnGraph& graph) {
    Timed(profile, abi::ProfileEvent::kExecute, "QNN (execute) time", [&](std::vector<StepTime>* times) {
      graph.Execute({inputs, input_count}, {outputs, output_count}, pool, times);
    });
  });
}

Status List(const std::vector<uint64_t>& events, const uint64_t** ids, uint32_t* count) {
  *ids = events.data();
  *count = events.size();
  return abi::kSuccess;
}

void FillBackendSlots(abi::Functions& f) {
  f.has_capability = [](uint32_t) -> Status { return abi::kNotSupported; };
  f.log_create = [](abi::LogCallback callback, abi::LogLevel, Handle* log) { return Create<LogHandle>(log, callback); };
  // The level is ignored, because we log only errors and every level includes those.
  f.log_set_level = [](Handle, abi::LogLevel) -> Status { return abi::kSuccess; };
  f.log_free = Free<LogHandle>;
  f.backend_create = CreateBackend;
  f.backend_free = Free<BackendHandle>;
  f.backend_build_id = [](const char** id) -> Status {
    *id = "hexbridge-" HEXBRIDGE_VERSION;
    return abi::kSuccess;
  };
  f.validate_op = [](Handle handle, abi::OpConfig op) -> Status {
    if (!handle) return abi::kBadArgument;
    const auto& backend = *static_cast<BackendHandle*>(handle);
    return Guard(backend.log, abi::kOpRefused, [&] { ValidateOp(*backend.engine, op); });
  };
  f.context_create = [](Handle backend, Handle, abi::Configs, Handle* context) -> Status {
    return backend ? Create<ContextHandle>(context, *static_cast<BackendHandle*>(backend)) : Status{abi::kBadArgument};
  };
  f.context_free = [](Handle context, Handle) { return Free<ContextHandle>(context); };
  f.context_binary_size = [](Handle handle, uint64_t* size) {
    return OnContext(handle, abi::kBadArgument, [&](ContextHandle& context) { *size = BinaryOf(context).size(); });
  };
  f.context_binary = GetBinary;
  f.context_from_binary = LoadContext;
}

void FillGraphSlots(abi::Functions& f) {
  f.graph_create = CreateGraph;
  f.graph_retrieve = RetrieveGraph;
  f.tensor_create = [](Handle handle, abi::Tensor* tensor) {
    return OnGraph(handle, abi::kBadTensor, [&](QnnGraph& graph) { graph.AddTensor(*tensor); });
  };
  f.graph_add_node = [](Handle handle, abi::OpConfig op) {
    return OnGraph(handle, abi::kOpRefused, [&](QnnGraph& graph) { graph.AddNode(op); });
  };
  f.graph_finalize = [](Handle handle, Handle profile, Handle) {
    return OnGraph(handle, abi::kFinalizeFailed, [&](QnnGraph& graph) {
      Timed(profile, abi::ProfileEvent::kFinalize, "QNN (finalize) time", [&](auto) { graph.Finalize(); });
    });
  };
  f.graph_execute = [](Handle graph, const abi::Tensor* inputs, uint32_t input_count, abi::Tensor* outputs,
                       uint32_t output_count, Handle profile,
                       Handle) { return Execute(graph, inputs, input_count, outputs, output_count, profile, nullptr); };
}

void FillProfileSlots(abi::Functions& f) {
  f.profile_create = [](Handle, abi::ProfileLevel level, Handle* profile) {
    return Create<ProfileHandle>(profile, level);
  };
  f.profile_free = Free<ProfileHandle>;
  f.profile_events = [](Handle profile, const uint64_t** ids, uint32_t* count) {
    return List(static_cast<ProfileHandle*>(profile)->roots, ids, count);
  };
  f.profile_sub_events = [](uint64_t event, const uint64_t** ids, uint32_t* count) {
    return List(reinterpret_cast<RecordedEvent*>(event)->children, ids, count);
  };
  f.profile_event = [](uint64_t event, abi::ProfileEvent* data) -> Status {
    *data = reinterpret_cast<RecordedEvent*>(event)->data;
    return abi::kSuccess;
  };
}

}  // namespace

Status GetProviders(const abi::Provider*** providers, uint32_t* count) {
  static const abi::Provider provider = [] {
    // Qualcomm's provider loads no backend that reports an older core API than its own.
    abi::Provider made{kIdentity.backend_id, kIdentity.name, {2, 40, 0}, {1, 0, 0}, {}};
    FillBackendSlots(made.functions);
    FillGraphSlots(made.functions);
    FillProfileSlots(made.functions);
    return made;
  }();
  static const abi::Provider* list[] = {&provider};
  if (!providers || !count) return abi::kBadArgument;
  *providers = list;
  *count = 1;
  return abi::kSuccess;
}

const abi::Extension* GetExtension() {
  static const abi::Extension extension{HEXBRIDGE_VERSION, Execute, kIdentity.describe_devices};
  return &extension;
}

}  // namespace hb::backend
