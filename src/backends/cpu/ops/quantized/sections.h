#pragma once

#include "backends/cpu/kernels/quantized/kernels.h"

namespace hb::cpu::quantized {

// Deals out the parts of a block of memory, each aligned and with the kernels' slack.
struct SectionLayout {
  int64_t bytes = 0;

  // Returns its offset.
  int64_t Add(int64_t size) {
    const int64_t offset = bytes;
    bytes += (size + kSlack + 63) / 64 * 64;
    return offset;
  }
};

template <class T>
T* SectionAt(std::byte* memory, int64_t offset) {
  return reinterpret_cast<T*>(memory + offset);
}

template <class T>
const T* SectionAt(const std::byte* memory, int64_t offset) {
  return reinterpret_cast<const T*>(memory + offset);
}

}  // namespace hb::cpu::quantized
