// The function table of a QNN backend, as far as we use it. The order of the slots is fixed by the ABI, so those that
// we never call are declared as Unused. A backend may leave any slot null.
#pragma once

#include <cstdarg>
#include <cstddef>

#include "qnn/abi/types.h"

namespace hb::abi {

using LogCallback = void (*)(const char* format, LogLevel level, uint64_t timestamp, va_list arguments);
using Configs = const Config**;
using Unused = void (*)();

struct Core {
  uint32_t version = 1;
  alignas(8) uint32_t id = 0;
  uint32_t type = 0;
  const void* details = nullptr;
};

struct Hardware {
  uint32_t version = 1;
  alignas(8) uint32_t id = 0;
  uint32_t type = 0;
  uint32_t core_count = 0;
  const Core* cores = nullptr;
  const void* details = nullptr;  // HtpHardware on HTP
};

// The devices that a backend sees, or the one that a client chooses.
struct Platform {
  uint32_t version = 1;
  alignas(8) uint32_t device_count = 0;
  const Hardware* devices = nullptr;
};

struct MemoryDescriptor {
  uint32_t rank;
  const uint32_t* dims;
  const char* shape_config;
  DataType type;
  uint32_t kind;  // 2: `custom` is the backend's own descriptor
  const void* custom;
  const void* unused;
};

struct Functions {
  Status (*has_capability)(uint32_t key);

  Status (*backend_create)(Handle log, Configs configs, Handle* backend);
  Unused backend_set_config;
  Unused backend_api_version;
  Status (*backend_build_id)(const char** id);
  Status (*register_op_package)(Handle backend, const char* path, const char* provider, const char* target);
  Unused backend_operations;
  Status (*validate_op)(Handle backend, OpConfig op);
  Status (*backend_free)(Handle backend);

  Status (*context_create)(Handle backend, Handle device, Configs configs, Handle* context);
  Status (*context_set_config)(Handle context, Configs configs);
  Status (*context_binary_size)(Handle context, uint64_t* size);
  Status (*context_binary)(Handle context, void* buffer, uint64_t size, uint64_t* written);
  Status (*context_from_binary)(Handle backend, Handle device, Configs configs, const void* binary, uint64_t size,
                                Handle* context, Handle profile);
  Status (*context_free)(Handle context, Handle profile);

  Status (*graph_create)(Handle context, const char* name, Configs configs, Handle* graph);
  Unused graph_create_subgraph;
  Unused graph_set_config;
  Status (*graph_add_node)(Handle graph, OpConfig op);
  Status (*graph_finalize)(Handle graph, Handle profile, Handle signal);
  Status (*graph_retrieve)(Handle context, const char* name, Handle* graph);
  Status (*graph_execute)(Handle graph, const Tensor* inputs, uint32_t input_count, Tensor* outputs,
                          uint32_t output_count, Handle profile, Handle signal);
  Unused graph_execute_async;

  Unused context_tensor_create;
  Status (*tensor_create)(Handle graph, Tensor* tensor);

  Status (*log_create)(LogCallback callback, LogLevel level, Handle* log);
  Status (*log_set_level)(Handle log, LogLevel level);
  Status (*log_free)(Handle log);

  Status (*profile_create)(Handle backend, ProfileLevel level, Handle* profile);
  Unused profile_set_config;
  Status (*profile_events)(Handle profile, const uint64_t** ids, uint32_t* count);
  Status (*profile_sub_events)(uint64_t event, const uint64_t** ids, uint32_t* count);
  Status (*profile_event)(uint64_t event, ProfileEvent* data);
  Unused profile_extended_event;
  Status (*profile_free)(Handle profile);

  Status (*memory_register)(Handle context, const MemoryDescriptor* descriptors, uint32_t count, Handle* memories);
  Status (*memory_deregister)(const Handle* memories, uint32_t count);

  Status (*platform_info)(Handle log, const Platform** platform);
  Status (*platform_info_free)(Handle log, const Platform* platform);
  Status (*device_infrastructure)(const void** infrastructure);
  Status (*device_create)(Handle log, Configs configs, Handle* device);
  Unused device_set_config;
  Unused device_info;
  Status (*device_free)(Handle device);

  Status (*signal_create)(Handle backend, Configs configs, Handle* signal);
  Unused signal_set_config;
  Unused signal_trigger;
  Status (*signal_free)(Handle signal);

  // A client built on newer headers copies a longer table, so ours ends in null slots.
  Unused later[80];
};
static_assert(offsetof(Functions, tensor_create) == 24 * 8 && offsetof(Functions, later) == 48 * 8);

enum BackendId : uint32_t { kCpuBackend = 3, kGpuBackend = 4, kHtpBackend = 6 };
enum Capability : uint32_t { kHasDevices = 1501 };

// What a backend library hands out through its one entry point, kGetProviders.
struct Provider {
  uint32_t backend_id;
  const char* name;
  Version core_version;
  Version backend_version;
  Functions functions;
};
static_assert(offsetof(Provider, functions) == 40);

using GetProviders = Status (*)(const Provider*** providers, uint32_t* count);
inline constexpr char kGetProviders[] = "QnnInterface_getProviders";

}  // namespace hb::abi
