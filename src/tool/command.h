// The commands of hexbridge-tool that take options. Each returns the exit code.
#pragma once

#include <map>
#include <span>

#include "report/json.h"

namespace hb::tool {

using Words = std::span<const std::string_view>;

// The value of each `--name VALUE` or `--name=VALUE`, and "1" for --json. Throws InvalidArgument for any other word.
std::map<std::string, std::string> ParseFlags(Words words, const std::vector<std::string_view>& names);
// Formats JSON for printing. Bytes that are not UTF-8 are replaced.
std::string JsonText(const Json& json);

int CacheCommand(Words words);
int ChipsCommand(Words words);
int DoctorCommand(Words words);
int TablesCommand(Words words);

}  // namespace hb::tool
