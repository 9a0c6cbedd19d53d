#include "tool/command.h"

#include <algorithm>

namespace hb::tool {

std::map<std::string, std::string> ParseFlags(Words words, const std::vector<std::string_view>& names) {
  std::map<std::string, std::string> flags;
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t mark = words[i].find('=');
    const std::string name(words[i].substr(0, mark));
    if (words[i] == "--json") {
      flags[name] = "1";
      continue;
    }
    if (std::find(names.begin(), names.end(), name) == names.end()) {
      Fail<InvalidArgument>("'{}' is not one of --json, {}", words[i], Enumerate({names.begin(), names.end()}, 9));
    }
    flags[name] = mark != std::string_view::npos ? words[i].substr(mark + 1) : ++i < words.size() ? words[i] : "";
    if (flags[name].empty()) Fail<InvalidArgument>("{} needs a value", name);
  }
  return flags;
}

std::string JsonText(const Json& json) { return json.dump(1, ' ', false, Json::error_handler_t::replace); }

}  // namespace hb::tool
