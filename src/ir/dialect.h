// Some primitives suit only some backends. The dialect tells importers which they may use.
#pragma once

#include <cstdint>

namespace hb {

// Which primitives a model may be imported as.
enum class Dialect : uint8_t {
  kQnn,     // those that any backend can be given: loops are unrolled, and attention masks are tensors
  kOwnCpu,  // also kLoop, kWindowSoftmax and kAttention
  // For an NPU without floats. As kQnn, but an operator always takes the form that has the fewest results between its
  // input and its output, since the model gives those no quantization.
  kQnnIntegers,
};

}  // namespace hb
