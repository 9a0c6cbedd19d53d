#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace hb {

// XXH3-128. It tells contents apart and finds damage; it does not resist forgery.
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
