// Divides one block of memory, such as a thread's scratch or packed weights, into sections that are found by offset.
#pragma once

#include "backends/cpu/kernels/quantized/kernels.h"

namespace hb::cpu::quantized {

// Lays out sections one after another. Each is aligned to 64 bytes, and followed by the kSlack that the kernels need.
struct SectionLayout {
  int64_t bytes = 0;

  // Adds a section of `size` bytes, and returns its offset.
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
