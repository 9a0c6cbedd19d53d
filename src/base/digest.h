// Hashing of contents, for cache keys, the keys of constants and checksums.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace hb {

// An XXH3-128 hash. It tells contents apart and detects damage, but is not cryptographic and does not resist forgery.
struct Digest {
  uint64_t low = 0, high = 0;
  auto operator<=>(const Digest&) const = default;
  std::string Hex() const;
};

Digest Hash(std::string_view bytes);

}  // namespace hb

template <>
struct std::hash<hb::Digest> {
  size_t operator()(const hb::Digest& digest) const noexcept { return digest.low; }
};
