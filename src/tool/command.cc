#include "tool/command.h"

#include <CLI/CLI.hpp>

namespace hb::tool {

std::map<std::string, std::string> ParseFlags(Words words, const std::vector<std::string_view>& names) {
  std::map<std::string, std::string> flags;
  CLI::App parser;
  parser.set_help_flag();
  parser.allow_windows_style_options(false);
  parser.add_flag_callback("--json", [&] { flags["--json"] = "1"; });
  for (const std::string_view name : names) {
    const auto keep = [&flags, name](const std::string& value) {
      if (value.empty()) Fail<InvalidArgument>("{} needs a value", name);
      flags[std::string(name)] = value;
    };
    parser.add_option_function<std::string>(std::string(name), keep)->take_last();
  }
  try {
    parser.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    Fail<InvalidArgument>("{}. The options are --json, {}", error.what(), Enumerate({names.begin(), names.end()}, 9));
  }
  return flags;
}

std::string JsonText(const Json& json) { return json.dump(1, ' ', false, Json::error_handler_t::replace); }

}  // namespace hb::tool
