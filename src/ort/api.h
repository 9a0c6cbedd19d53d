// ONNX Runtime's C API, and the crossing between its statuses and our exceptions.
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

// Throws Error.
void Check(OrtStatus* status);
// For the exception that is being handled. Never EP_FAIL or MODEL_LOADED, on which Python retries on the CPU.
OrtStatus* StatusOfException() noexcept;

OrtStatus* Guard(auto&& body) noexcept {
  const ActiveCall call;
  try {
    body();
    return nullptr;
  } catch (...) {
    return StatusOfException();
  }
}

// The result of a function whose last parameter is where it goes.
template <class T>
T Get(auto function, auto... arguments) {
  T result{};
  Check(function(arguments..., &result));
  return result;
}

template <class T>
std::vector<const T*> GetAll(auto count, auto fill, auto owner) {
  std::vector<const T*> items(Get<size_t>(count, owner));
  if (!items.empty()) Check(fill(owner, items.data(), items.size()));
  return items;
}

template <class T>
using Owned = std::unique_ptr<T, void(ORT_API_CALL*)(T*)>;

Logger LogTo(const OrtLogger* logger);

}  // namespace hb::ort
