// Our CPU backend has primitives that no other backend has. The dialect tells importers whether they may use them.
#pragma once

#include <cstdint>

namespace hb {

// Which primitives a model may be imported as.
enum class Dialect : uint8_t {
  kQnn,     // those that any backend can be given: loops are unrolled, and attention masks are tensors
  kOwnCpu,  // also kLoop and kWindowSoftmax
};

}  // namespace hb
