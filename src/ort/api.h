// Helpers for calling ONNX Runtime's C API, and for converting between its statuses and our exceptions.
#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <vector>

#include "base/error.h"
#include "base/fork.h"
#include "base/log.h"

namespace hb::ort {

inline constexpr char kProviderName[] = "QNNExecutionProvider";

// Set once, by CreateEpFactories.
inline const OrtApi* api = nullptr;
inline int runtime_minor_version = 0;

// Unless `status` is null, releases it and throws Error with its message.
void Check(OrtStatus* status);
// The status for the exception that is being handled. Its code is never EP_FAIL or MODEL_LOADED, on which Python would
// retry on the CPU.
OrtStatus* StatusOfException() noexcept;

// Wraps the body of an entry point that ONNX Runtime calls. Returns null, or the status for what `body` throws.
OrtStatus* Guard(auto&& body) noexcept {
  const ActiveCall call;
  try {
    body();
    return nullptr;
  } catch (...) {
    return StatusOfException();
  }
}

// Calls an API function whose last parameter receives its result, and returns that result. Throws Error on failure.
template <class T>
T Get(auto function, auto... arguments) {
  T result{};
  Check(function(arguments..., &result));
  return result;
}

// Reads a list from `owner`, through a pair of API functions that give its length and its items.
template <class T>
std::vector<const T*> GetAll(auto count, auto fill, auto owner) {
  std::vector<const T*> items(Get<size_t>(count, owner));
  if (!items.empty()) Check(fill(owner, items.data(), items.size()));
  return items;
}

template <class T>
using Owned = std::unique_ptr<T, void(ORT_API_CALL*)(T*)>;

// A Logger that writes to ONNX Runtime's log.
Logger LogTo(const OrtLogger* logger);

}  // namespace hb::ort
