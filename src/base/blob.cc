#include "base/blob.h"

#include <algorithm>
#include <new>

namespace hb {

std::shared_ptr<std::byte> Allocate(size_t size) {
  if (size < 1024) {
    auto words = std::make_shared<std::max_align_t[]>(size / sizeof(std::max_align_t) + 1);
    return {words, reinterpret_cast<std::byte*>(words.get())};
  }
  static constexpr std::align_val_t kCacheLine{64};
  return {static_cast<std::byte*>(::operator new(size, kCacheLine)),
          [](std::byte* data) { ::operator delete(data, kCacheLine); }};
}

Blob CopyBlob(const void* data, size_t size) {
  auto copy = Allocate(size);
  std::copy_n(static_cast<const std::byte*>(data), size, copy.get());
  return {std::move(copy), size};
}

Blob BorrowBlob(const void* data, size_t size) {
  return {{std::shared_ptr<const std::byte>(), static_cast<const std::byte*>(data)}, size};
}

}  // namespace hb
