// Helpers for parsing what users type and for wording what they read. All strings are UTF-8.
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
// Converts ASCII letters only.
std::string Lowercase(std::string_view text);
// Splits at each `separator`, trims the parts, and drops the empty ones.
std::vector<std::string> Split(std::string_view text, char separator);
// Null unless the whole text is a decimal integer.
std::optional<int64_t> ParseInteger(std::string_view text);
// How many letters must be added, dropped or changed to make one word the other.
size_t EditDistance(std::string_view a, std::string_view b);

// The choice with the smallest edit distance from `word`, for suggesting what a misspelled name meant.
std::string_view Nearest(std::string_view word, const std::vector<std::string_view>& choices);
// Joins the first `limit` items and counts the rest: "a, b, c and 4 more".
std::string Enumerate(const std::vector<std::string>& items, size_t limit);
// The first few names in quotes, and a count of the rest: "'a', 'b' and 4 more".
std::string QuoteNames(std::vector<std::string> names);
// "1.5 MB"
std::string HumanBytes(uint64_t bytes);

// Conversions between paths and UTF-8. On Windows, Path's own conversions would use the system's code page.
inline Path PathOf(std::string_view text) { return std::u8string(text.begin(), text.end()); }
inline std::string TextOf(const Path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

}  // namespace hb
