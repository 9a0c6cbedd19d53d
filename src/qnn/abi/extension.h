// Our one addition to the QNN ABI. It lets our provider lend its weights and threads to our backends.
#pragma once

#include <atomic>
#include <cstddef>

#include "qnn/abi/types.h"

namespace hb::abi {

// What `data` points to in a static tensor whose memory is Memory::kLent. It is valid until the graph is finalized. The
// graphs of one backend handle share whatever was made from weights with the same key, and the backend acquires the
// bytes only for a key that it lacks.
struct LentWeights {
  uint64_t key[2];
  void* self;
  // Returns the bytes, or null on failure. They stay valid until `release(*loan)`.
  const void* (*acquire)(void* self, void** loan);
  void (*release)(void* loan);
};

// The caller's threads, which the backend may use during one run.
struct ThreadPool {
  void* self;
  // Calls task(argument, i) for each i below `count`, and returns when all are done. Tasks may run one after another.
  void (*run)(void* self, void (*task)(void* argument, size_t i), size_t count, void* argument);
  uint32_t threads;  // at most this many run at once
  // Becomes true when the caller wants the run to end early, with an error. May be null.
  const std::atomic<bool>* terminate = nullptr;
  bool may_spin = true;  // if not, a thread that must wait sleeps at once
  // For a pool that may be smaller than `threads`. The backend keeps here the most threads that it has seen in one run,
  // and sizes its tasks by that. Null if `threads` is exact.
  std::atomic<uint32_t>* most_seen = nullptr;
};

// The functions that our backends offer beyond QNN's. They export it under the name kGetExtension.
struct Extension {
  const char* release;  // HEXBRIDGE_VERSION; the two sides must agree
  // As QNN's graph_execute, but with a thread pool in place of the signal.
  Status (*execute)(Handle graph, const Tensor* inputs, uint32_t input_count, Tensor* outputs, uint32_t output_count,
                    Handle profile, const ThreadPool* pool);
  // Returns a line for each device, in the order of `device_id`, or the reason that there is none. The text lasts until
  // the thread's next call. This pointer is null on a backend that has no devices to choose from.
  const char* (*describe_devices)();
};

// A config of backend_create with this option points to a BackendSettings.
inline constexpr uint32_t kOwnSettings = 0x48420002;
struct BackendSettings {
  int32_t device_id;         // -1 for the best
  uint32_t use_fp16;         // compute floats in fp16 where the device can
  const char* cache_folder;  // UTF-8, for compiled kernels; null for none
};

using GetExtension = const Extension* (*)();
inline constexpr char kGetExtension[] = "HexbridgeBackend_getExtension";

}  // namespace hb::abi
