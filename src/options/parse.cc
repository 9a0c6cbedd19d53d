// Parses and checks options against the rows of table.cc.
#include <algorithm>
#include <locale>
#include <sstream>

#include "base/error.h"
#include "base/paths.h"
#include "base/text.h"
#include "options/chip_names.h"
#include "options/misspelling.h"
#include "options/table.h"

namespace hb {
namespace {

template <class Owner>
const Row<Owner>* FindRow(const std::vector<Row<Owner>>& rows, std::string_view name) {
  const auto found = std::find_if(rows.begin(), rows.end(), [&](const Row<Owner>& row) { return row.name == name; });
  return found == rows.end() ? nullptr : &*found;
}

template <class Owner>
void WarnOfUnknown(const std::vector<Row<Owner>>& rows, std::string_view key, const Logger& log) {
  std::vector<std::string_view> names;
  names.reserve(rows.size());
  for (const Row<Owner>& row : rows) names.push_back(row.name);
  log.Warn("The option '{}' is unknown and has no effect. The nearest is '{}'.", key, Nearest(key, names));
}

[[noreturn]] void Reject(std::string_view key, std::string_view value, std::string_view why) {
  Fail<InvalidArgument>("The option {} cannot be '{}': {}.", key, value, why);
}

std::optional<double> ParseSeconds(const std::string& text) {
  if (text == "off" || text == "none") return 0;
  std::istringstream in(text);
  in.imbue(std::locale::classic());
  double seconds = 0;
  return in >> seconds && in.eof() && seconds >= 0 && seconds <= 1e8 ? std::optional(seconds) : std::nullopt;
}

std::string ParsePath(std::string_view key, std::string_view value) {
  try {
    return TextOf(ExpandHome(Trim(value)));
  } catch (const InvalidArgument& error) {
    Reject(key, value, error.what());
  }
}

// Checks `value` and writes it to the row's field of `owner`. Returns it in its canonical form.
template <class Owner>
std::string Store(const Row<Owner>& row, std::string_view value, Owner& owner) {
  const auto put = [&]<class T>(T parsed) {
    if (const auto* field = std::get_if<T Owner::*>(&row.field)) owner.** field = parsed;
    return fmt::to_string(parsed);
  };
  const std::string text = Lowercase(Trim(value));
  const auto is_any = [&](const std::vector<std::string_view>& choices) {
    return std::find(choices.begin(), choices.end(), text) != choices.end();
  };
  if (const auto* form = std::get_if<Text>(&row.allowed)) {
    return put(form->is_path ? ParsePath(row.name, value) : std::string(Trim(value)));
  }
  const bool on = is_any({"1", "true", "yes", "on"}), off = is_any({"0", "false", "no", "off"});
  if (const auto* one = std::get_if<OneOf>(&row.allowed)) {
    if (is_any(one->choices)) return put(text);
    // A choice between on and off may be written as any flag is.
    if ((on || off) && std::ranges::count(one->choices, "on") > 0) return put(std::string(on ? "on" : "off"));
  }
  if (const auto* range = std::get_if<Range>(&row.allowed)) {
    const auto number = ParseInteger(text);
    if (number && *number >= range->lowest && *number <= range->highest) return put(*number);
  }
  if (std::holds_alternative<Seconds>(row.allowed) && ParseSeconds(text)) return put(*ParseSeconds(text));
  if (std::holds_alternative<Flag>(row.allowed) && (on || off)) {
    put(on);
    return on ? "1" : "0";
  }
  Reject(row.name, value, "it must be " + Describe(row.allowed));
}

std::vector<Chip> ChipsIn(std::string_view key, const std::string& value,
                          std::vector<Chip> (*parse)(std::string_view)) {
  try {
    return value == "0" ? std::vector<Chip>() : parse(value);
  } catch (const InvalidArgument& error) {
    Reject(key, value, error.what());
  }
}

void ResolveChips(Options& options) {
  options.chips = ChipsIn("soc_model", options.soc_model, ParseChips);
  const std::vector<Chip> by_arch = ChipsIn("htp_arch", options.htp_arch, ParseArchitectures);
  if (options.chips.empty()) options.chips = by_arch;
  if (!by_arch.empty() && by_arch.size() != options.chips.size()) {
    Reject("htp_arch", options.htp_arch, fmt::format("soc_model={} lists another number of chips", options.soc_model));
  }
  for (size_t i = 0; i < by_arch.size(); ++i) {
    Chip& chip = options.chips[i];
    if (chip.arch && chip.arch != by_arch[i].arch) {
      Reject("htp_arch", options.htp_arch,
             fmt::format("it disagrees with soc_model={}, which is {}. Give only one of them", options.soc_model,
                         chip.Describe()));
    }
    chip.arch = by_arch[i].arch;
  }
  const std::vector<std::string> sizes = Split(options.vtcm_mb, ',');
  if (sizes.size() != 1 && (sizes.empty() || sizes.size() != options.chips.size())) {
    Reject("vtcm_mb", options.vtcm_mb, "it must be one size, or one for each chip");
  }
  if (std::ranges::any_of(sizes, [](const std::string& size) { return ParseInteger(size).value_or(-1) < 0; })) {
    Reject("vtcm_mb", options.vtcm_mb, "it must be an integer, from 0 to 8 on most chips");
  }
}

void CheckTogether(const Options& options) {
  const auto conflict = [](bool found, std::string_view why) {
    if (found) Fail<InvalidArgument>("{}.", why);
  };
  conflict(options.enable_htp_prepare_only && !options.context_enable && options.report_path.empty(),
           "enable_htp_prepare_only=1 needs the session key ep.context_enable=1 or a report_path, or nothing is saved");
  conflict(options.enable_htp_prepare_only && options.enable_htp_prepare_and_load,
           "enable_htp_prepare_only and enable_htp_prepare_and_load exclude each other");
  conflict(options.dry_run && (options.enable_htp_prepare_only || options.context_enable),
           "dry_run=1 writes no context model, and excludes enable_htp_prepare_only and ep.context_enable");
  conflict(options.share_ep_contexts && options.context_enable && options.context_embed_mode,
           "ep.share_ep_contexts=1 needs ep.context_embed_mode=0, because the models share one file");
  conflict(options.share_ep_contexts && options.context_enable && options.chips.size() > 1,
           "ep.share_ep_contexts=1 takes one soc_model, not a list");
}

// Warns of a run option or a provider option that was given as a session key, such as "session.profiling_level" or
// "qnn.backend_path", and of a session key that is misspelt.
void WarnIfMisplaced(const std::string& typed, const std::string& value, const Logger& log) {
  const std::string key = Lowercase(Trim(typed));
  const std::string name = key.substr(key.rfind('.') + 1);
  const bool is_another_providers = key.starts_with("ep.") && key.find("executionprovider.") != std::string::npos;
  if (FindRow(RunRows(), key)) {
    log.Warn("'{}' has no effect as a session key. It belongs in RunOptions.add_run_config_entry.", key);
  } else if (!is_another_providers && FindRow(ProviderRows(), name)) {
    log.Warn("'{}' has no effect as a session key. It is a provider option: provider_options=[{{\"{}\": \"{}\"}}].",
             key, name, value);
  } else if (const std::string_view intended = IntendedSessionKey(typed); !intended.empty()) {
    log.Warn("The session key '{}' is unknown and has no effect. It looks like a misspelling of '{}'.", typed,
             intended);
  }
}

}  // namespace

Options ParseOptions(const Entries& entries, const std::vector<std::string>& prefixes, const Logger& log) {
  static const Options presets = [] {
    Options options{};
    for (const auto* rows : {&ProviderRows(), &SessionRows()}) {
      for (const Row<Options>& row : *rows) {
        if (!row.preset.empty()) Store(row, row.preset, options);
      }
    }
    return options;
  }();
  Options options = presets;
  const auto take = [&](const Row<Options>& row, const std::string& value) {
    if (Trim(value).empty() && std::holds_alternative<Text>(row.allowed)) return;
    const std::string stored = Store(row, value, options);
    const std::string& first = options.given.emplace(row.name, stored).first->second;
    if (first != stored) Reject(row.name, value, fmt::format("it is also given as '{}'", first));
  };
  for (const auto& [typed, value] : entries) {
    const std::string key = Lowercase(Trim(typed));
    const auto prefix = std::find_if(prefixes.begin(), prefixes.end(), [&](auto& p) { return key.starts_with(p); });
    if (prefix == prefixes.end()) {
      const Row<Options>* row = FindRow(SessionRows(), typed);
      row ? take(*row, value) : WarnIfMisplaced(typed, value, log);
      if (typed == "ep.context_enable" && options.context_enable && value != "1") {
        Reject(typed, value, "ONNX Runtime writes a context model only for exactly '1'");
      }
      continue;
    }
    const std::string_view name = Trim(std::string_view(key).substr(prefix->size()));
    if (const Row<Options>* row = FindRow(ProviderRows(), name)) {
      take(*row, value);
    } else if (FindRow(SessionRows(), name) || FindRow(RunRows(), name)) {
      log.Warn(
          "'{}' has no effect as a provider option. It belongs in {}.", name,
          FindRow(RunRows(), name) ? "RunOptions.add_run_config_entry" : "SessionOptions.add_session_config_entry");
    } else if (const std::string_view intended = IntendedSessionKey(name); !intended.empty()) {
      log.Warn("The option '{}' is unknown and has no effect. It looks like a misspelling of the session key '{}'.",
               name, intended);
    } else {
      WarnOfUnknown(ProviderRows(), name, log);
    }
  }
  // ONNX Runtime writes the context model at the path as it was typed, and its binary must lie beside it.
  if (const auto typed = entries.find("ep.context_file_path"); options.context_enable && typed != entries.end()) {
    if (Trim(typed->second) != options.context_file_path) {
      Reject(typed->first, typed->second, "ONNX Runtime writes this file, and does not expand ~. Write the path out");
    }
  }
  ResolveChips(options);
  CheckTogether(options);
  return options;
}

void WarnOfIdleOptions(const Options& options, BackendKind backend, const Logger& log) {
  for (const auto& [name, value] : options.given) {
    const Row<Options>* row = FindRow(ProviderRows(), name);
    if (!row) row = FindRow(SessionRows(), name);
    const auto needed = options.given.find(row->needs);
    if (row->field.index() == 0) {
      log.Warn("{}={} has no effect. {}", name, value, row->help);
    } else if (!(row->backends & backend) && value != "off") {
      log.Warn("{}={} has no effect on {}: it is for {}.", name, value, DescribeBackends(backend),
               DescribeBackends(row->backends));
    } else if (!row->needs.empty() && value != row->preset &&
               (needed == options.given.end() || needed->second == "0" || needed->second == "off")) {
      log.Warn("{}={} has no effect while {} is off.", name, value, row->needs);
    }
  }
}

int VtcmFor(const Options& options, size_t place, const Chip& chip) {
  const std::vector<std::string> sizes = Split(options.vtcm_mb, ',');
  const int64_t size = ParseInteger(sizes[std::min(place, sizes.size() - 1)]).value_or(0);
  // For a chip that is not in the table, the compiler is the judge of anything up to the most that a chip has.
  const int limit = chip.vtcm_mb ? chip.vtcm_mb : std::ranges::max(KnownChips(), {}, &Chip::vtcm_mb).vtcm_mb;
  if (size > limit) {
    Reject("vtcm_mb", options.vtcm_mb,
           fmt::format("it must be an integer from 0 to {} for {}", limit, chip.Describe()));
  }
  return static_cast<int>(size);
}

RunOptions ParseRunOptions(const std::function<const char*(const char* key)>& find) {
  RunOptions options;
  for (const Row<RunOptions>& row : RunRows()) {
    const char* value = find(row.name.data());
    if (!value || Trim(value).empty()) continue;
    Store(row, value, options);
    if (row.field.index() == 0 || !options.lora_config.empty()) {
      Fail<InvalidArgument>("The run option {}={} cannot be honoured. {}", row.name, value, row.help);
    }
  }
  if (options.perf_mode.empty()) options.perf_mode = options.other_perf_mode;
  if (!options.other_perf_mode.empty() && options.other_perf_mode != options.perf_mode) {
    Reject("qnn.perf_mode", options.other_perf_mode, "it disagrees with qnn.htp_perf_mode=" + options.perf_mode);
  }
  return options;
}

RunOptions ParseDynamicOptions(const Entries& entries, const Logger& log) {
  RunOptions options;
  for (const auto& [key, value] : entries) {
    const Row<RunOptions>* row = FindRow(DynamicRows(), Lowercase(Trim(key)));
    if (!row) {
      WarnOfUnknown(DynamicRows(), key, log);
      continue;
    }
    Store(*row, value, options);
    if (row->field.index() == 0) log.Warn("{}={} has no effect. {}", key, value, row->help);
  }
  return options;
}

}  // namespace hb
