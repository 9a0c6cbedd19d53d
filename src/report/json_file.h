// Writing a JSON document in the place of an earlier one of its kind, and never in the place of any other file.
#pragma once

#include <array>

#include "report/json.h"

namespace hb {

struct JsonKind {
  std::string_view name;             // for messages: "a report"
  std::array<const char*, 3> marks;  // JSON pointers that every document of this kind has
};

// Whether `path` holds nothing, an empty file, or a document of this kind.
bool IsFreeFor(const JsonKind& kind, const Path& path);

// Writes atomically, and through a link to its target. Throws Error if the target is not free for this kind.
// Bytes in names that are not UTF-8 are replaced.
void WriteJson(const JsonKind& kind, const Path& path, const Json& json);

}  // namespace hb
