// Text as people type and read it. Strings are UTF-8.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hb {

using Path = std::filesystem::path;

std::string_view Trim(std::string_view text);
// ASCII letters only.
std::string Lowercase(std::string_view text);
// The trimmed parts that are not empty.
std::vector<std::string> Split(std::string_view text, char separator);
// Null unless the whole text is a decimal integer.
std::optional<int64_t> ParseInteger(std::string_view text);
// The choice that takes the fewest edits to reach.
std::string_view Nearest(std::string_view word, const std::vector<std::string_view>& choices);
// "a, b, c and 4 more"
std::string Enumerate(const std::vector<std::string>& items, size_t limit);
// "1.5 MB"
std::string HumanBytes(uint64_t bytes);

inline Path PathOf(std::string_view text) { return std::u8string(text.begin(), text.end()); }
inline std::string TextOf(const Path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

}  // namespace hb
