#include "report/json_file.h"

#include <algorithm>
#include <fstream>

#include "base/error.h"
#include "base/paths.h"

namespace hb {

bool IsFreeFor(const JsonKind& kind, const Path& path) {
  std::error_code absent;
  const std::filesystem::file_status status = std::filesystem::symlink_status(path, absent);
  if (!std::filesystem::is_regular_file(status)) return !std::filesystem::exists(status);
  if (std::filesystem::is_empty(path, absent)) return true;
  const auto found = nlohmann::json::parse(std::ifstream(path, std::ios::binary), nullptr, /*allow_exceptions=*/false);
  return std::ranges::all_of(kind.marks,
                             [&](const char* mark) { return found.contains(nlohmann::json::json_pointer(mark)); });
}

void WriteJson(const JsonKind& kind, const Path& path, const Json& json) {
  const Path target = FollowLinks(path);
  ExpectRegularOrAbsent(target);
  if (!IsFreeFor(kind, target)) Fail("{} exists and is not {}, so it is left as it is", TextOf(target), kind.name);
  WriteFileAtomically(target, json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace hb
