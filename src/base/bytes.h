// The encoding under every stored format: little-endian fields, and sequences that start with a 64-bit length.
#pragma once

#include <bit>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/blob.h"
#include "base/error.h"

namespace hb {

static_assert(std::endian::native == std::endian::little);

// Appends fields to `bytes`. ByteReader reads them back in the same order.
struct ByteWriter {
  std::string bytes;

  // Copies the field as it lies in memory, so the layout of T becomes part of the format.
  template <class T>
  void Put(const T& field) {
    static_assert(std::is_trivially_copyable_v<T>);
    bytes.append(reinterpret_cast<const char*>(&field), sizeof field);
  }
  template <class List>
  void PutList(const List& list) {
    PutText({reinterpret_cast<const char*>(list.data()), list.size() * sizeof(typename List::value_type)});
  }
  void PutText(std::string_view text) {
    Put<uint64_t>(text.size());
    bytes.append(text);
  }
  // As PutText, but pads first so that the data starts at a multiple of 8. A reader can then use it without a copy.
  void PutAligned(std::string_view data) {
    bytes.resize((bytes.size() + 7) / 8 * 8);
    PutText(data);
  }
};

// Reads what a ByteWriter wrote. Reading past the end throws InvalidBinary.
class ByteReader {
 public:
  explicit ByteReader(Blob source) : source_(std::move(source)) {}

  template <class T>
  T Get() {
    T field;
    std::memcpy(&field, Take(sizeof field).data(), sizeof field);
    return field;
  }
  template <class T, class List = std::vector<T>>
  List GetList() {
    const Blob part = Take(Get<uint64_t>());
    List list(part.size / sizeof(T));
    if (!list.empty()) std::memcpy(list.data(), part.data(), list.size() * sizeof(T));
    return list;
  }
  std::string GetText() { return std::string(Take(Get<uint64_t>()).view()); }
  // Reads what PutAligned wrote. The result shares the source's bytes.
  Blob GetAligned() {
    Take(-position_ % 8);
    return Take(Get<uint64_t>());
  }
  // Reads the length of a sequence whose items take at least a byte each. A damaged length could make the caller
  // allocate without bound, so one beyond the remaining bytes throws.
  size_t GetCount() {
    const auto count = Get<uint64_t>();
    Require(count);
    return count;
  }

 private:
  void Require(uint64_t size) const {
    if (size > source_.size - position_) Fail<InvalidBinary>("it is cut short or damaged at byte {}", position_);
  }
  Blob Take(uint64_t size) {
    Require(size);
    position_ += size;
    return source_.Part(position_ - size, size);
  }

  Blob source_;
  size_t position_ = 0;
};

}  // namespace hb
