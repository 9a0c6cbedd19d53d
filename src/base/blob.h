// Blob, the type in which weights, files and messages are passed around without being copied.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace hb {

// Read-only bytes, with whatever keeps them alive.
struct Blob {
  std::shared_ptr<const std::byte> owner;
  size_t size = 0;

  const std::byte* data() const { return owner.get(); }
  std::string_view view() const { return {reinterpret_cast<const char*>(data()), size}; }
  template <class T>
  std::span<const T> as() const {
    return {reinterpret_cast<const T*>(data()), size / sizeof(T)};
  }
  // A range of the bytes, which shares their owner. The bounds are not checked.
  Blob Part(size_t offset, size_t length) const { return {{owner, data() + offset}, length}; }
};

// Allocates uninitialized memory. From 1 KiB up, it is aligned to 64 bytes.
std::shared_ptr<std::byte> Allocate(size_t size);
Blob CopyBlob(const void* data, size_t size);
// Wraps `data` without copying it. The caller must keep it alive for as long as the blob is used.
Blob BorrowBlob(const void* data, size_t size);

}  // namespace hb
