#include "device/profile_writer.h"

#include <fstream>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/paths.h"

namespace hb {
namespace {

constexpr std::string_view kHeader =
    "Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier";
constexpr std::string_view kSourcesColumn = ",ONNX Source Ops";

std::string_view MessageOf(uint32_t type) {
  constexpr std::pair<uint32_t, std::string_view> kMessages[] = {{100, "INIT"},
                                                                 {300, "FINALIZE"},
                                                                 {400, "EXECUTE"},
                                                                 {404, "NODE"},
                                                                 {405, "EXECUTE QUEUE WAIT"},
                                                                 {406, "EXECUTE PREPROCESS"},
                                                                 {407, "EXECUTE DEVICE"},
                                                                 {408, "EXECUTE POSTPROCESS"},
                                                                 {500, "DE-INIT"}};
  for (const auto& [number, name] : kMessages) {
    if (number == type) return name;
  }
  return type >= abi::ProfileEvent::kBackend ? "BACKEND" : "UNKNOWN";
}

std::string_view UnitOf(uint32_t unit) {
  constexpr std::string_view kUnits[] = {"UNKNOWN", "US", "BYTES", "CYCLES", "COUNT", "OBJECT"};
  return unit < std::size(kUnits) ? kUnits[unit] : unit >= 1000 ? "BACKEND" : "UNKNOWN";
}

// One quoted CSV field. A spreadsheet would read some texts as formulas, so those get an apostrophe in front.
std::string Field(std::string_view text) {
  std::string field = text.find_first_of("=+-@\t\r") == 0 ? "\"'" : "\"";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  return field + '"';
}

// HTP labels a node "<name>:OpId_17 (cycles)", and ours "<kernel>\n<name>\n<name>". Both become
// "<ONNX names>:<the rest>". Returns that, and the names alone.
std::pair<std::string, std::string> LabelWithSources(std::string_view label, const std::vector<std::string>& sources) {
  std::vector<std::string> names;
  std::string rest;
  for (const std::string& line : Split(label, '\n')) {
    const auto node = qnn::NodeNamedAt(line);
    const bool is_known = node && node->first < sources.size();
    for (std::string& name : Split(is_known ? sources[node->first] : "", ';')) {
      if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(std::move(name));
    }
    rest += line.substr(is_known ? node->second : 0);
  }
  std::string joined;
  for (const std::string& name : names) joined += (joined.empty() ? "" : ";") + name;
  return {joined + (joined.empty() || rest.starts_with(':') ? "" : ":") + rest, joined};
}

// The header of the profile at `path`; empty if there is no profile yet. Throws if rows appended there would spoil
// another kind of file, or would block on a pipe.
std::string ExistingHeader(const Path& path) {
  std::error_code absent;
  if (std::filesystem::is_character_file(path, absent)) return "";
  ExpectRegularOrAbsent(FollowLinks(path));
  if (std::filesystem::is_empty(path, absent) || absent) return "";
  // A spreadsheet that saves the file puts a byte order mark in front.
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string head(256, '\0');
  head.resize(std::ifstream(path, std::ios::binary).read(head.data(), std::ssize(head)).gcount());
  if (head.starts_with(kByteOrderMark)) head.erase(0, kByteOrderMark.size());
  if (!head.starts_with(kHeader)) Fail("{} exists and is not a profile, so it is left as it is", TextOf(path));
  return std::string(Trim(head.substr(0, head.find('\n'))));
}

}  // namespace

ProfileWriter::ProfileWriter(const Options& options, const Target& target, const Logger& log) {
  if (options.profiling_level == "off") return;
  level = options.profiling_level == "basic" ? qnn::Profiling::kBasic : qnn::Profiling::kDetailed;
  if (options.profiling_level == "optrace") {
    log.Warn("profiling_level=optrace records what detailed does. `hexbridge profile` makes the Chrome trace.");
  }
  path = std::filesystem::absolute(
      PathOf(options.profiling_file_path.empty() ? "qnn_profile.csv" : options.profiling_file_path));
  has_sources_ = options.enable_framework_op_trace && level == qnn::Profiling::kDetailed;
  header_ = fmt::format("{}{}\n", kHeader, has_sources_ ? kSourcesColumn : "");
  std::string existing;
  try {
    existing = ExistingHeader(path);
    AppendToFile(path, header_, "");
  } catch (const Error& error) {
    Fail<InvalidArgument>("The option profiling_file_path is unusable: {}.", error.what());
  }
  // Rows take the columns that the file has already.
  if (!existing.empty()) {
    const bool wanted = std::exchange(has_sources_, existing.ends_with(kSourcesColumn));
    if (wanted && !has_sources_) log.Warn("{} exists with seven columns, so it gets no eighth.", TextOf(path));
  }
  log.Warn("The profile is written to {}.{}", TextOf(path),
           target.backend->is_emulator() ? " Run times in it are the emulator's, not a device's." : "");
}

void ProfileWriter::Write(const qnn::Events& events, const std::vector<std::string>& sources,
                          std::string_view caveat) const {
  if (level == qnn::Profiling::kOff || events.empty()) return;
  std::string rows;
  const auto add = [&](const qnn::Event& event) {
    const auto [label, names] = event.type == abi::ProfileEvent::kNode ? LabelWithSources(event.label, sources)
                                                                       : std::pair(event.label, std::string());
    rows += fmt::format("UNKNOWN,{},{},{},BACKEND,{},{}{}\n", MessageOf(event.type), event.value, UnitOf(event.unit),
                        event.depth == 0 ? "ROOT" : "SUB-EVENT", label.empty() ? "NULL" : Field(label),
                        has_sources_ ? "," + Field(names) : "");
  };
  if (!caveat.empty()) {
    add({abi::ProfileEvent::kBackend, abi::ProfileEvent::kCount, 0, 0, std::string(caveat)});
  }
  for (const qnn::Event& event : events) add(event);
  AppendToFile(path, header_, rows);
}

}  // namespace hb
