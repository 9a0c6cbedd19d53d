#include "ep_context/compatibility.h"

#include <algorithm>

namespace hb {

std::string CompatibilityInfo(std::span<const Target> targets) {
  std::string info = "hexbridge:1";
  for (const Target& target : targets) info += fmt::format(":{}", target.chip.arch);
  return info;
}

std::optional<bool> IsCompatible(std::string_view info, int arch) {
  const std::vector<std::string> fields = Split(info, ':');
  if (fields.size() < 3 || fields[0] != "hexbridge" || fields[1] != "1") return std::nullopt;
  return arch == 0 || fields[2] == "0" ||
         std::find(fields.begin() + 2, fields.end(), std::to_string(arch)) != fields.end();
}

}  // namespace hb
