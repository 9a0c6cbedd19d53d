// Describes the options in words, for docs/options.md and for messages.
#include "base/text.h"
#include "options/table.h"

namespace hb {
namespace {

std::string ValuesCell(const Allowed& allowed) {
  const auto* one = std::get_if<OneOf>(&allowed);
  const bool is_mode = one && one->choices == PerformanceModes().choices;
  return is_mode ? "a [performance mode](#performance-modes)" : Describe(allowed);
}

std::string BackendsCell(unsigned backends) {
  if (backends == kAnyBackend) return "all";
  if (backends & kOtherBackend) return DescribeBackends(backends);
  constexpr std::string_view kNames[] = {"CPU", "OpenCL", "NPU", "Qualcomm's GPU"};
  std::vector<std::string> names;
  for (size_t bit = 0; bit < std::size(kNames); ++bit) {
    if (backends >> bit & 1) names.emplace_back(kNames[bit]);
  }
  return Enumerate(names, SIZE_MAX);
}

template <class Owner>
std::string Section(std::string_view title, std::string_view lead, const std::vector<Row<Owner>>& rows,
                    bool only_idle = false, bool with_idle = true) {
  std::string text = fmt::format("\n## {}\n\n{}\n\n| Key | Values | Default | {} |\n|---|---|---|---|{}\n", title, lead,
                                 only_idle ? "Why" : "Backends | Effect", only_idle ? "" : "---|");
  for (const Row<Owner>& row : rows) {
    if (row.field.index() == 0 ? !with_idle : only_idle) continue;
    text += fmt::format("| `{}` | {} | {} | {}{} |\n", row.name, ValuesCell(row.allowed),
                        row.preset.empty() ? "" : fmt::format("`{}`", row.preset),
                        only_idle ? "" : BackendsCell(row.backends) + " | ", row.help);
  }
  return text;
}

}  // namespace

std::string Describe(const Allowed& allowed) {
  if (const auto* text = std::get_if<Text>(&allowed)) return std::string(text->form);
  if (const auto* one = std::get_if<OneOf>(&allowed)) {
    return "one of " + Enumerate({one->choices.begin(), one->choices.end()}, SIZE_MAX);
  }
  if (const auto* range = std::get_if<Range>(&allowed)) {
    return fmt::format("an integer from {} to {}", range->lowest, range->highest);
  }
  return std::holds_alternative<Flag>(allowed) ? "0, 1, false or true" : "a number of seconds, 0 or more";
}

std::string DescribeBackends(unsigned backends) {
  if (backends == (kHtp | kAdreno | kOtherBackend)) return "Qualcomm's backends";
  constexpr std::string_view kNames[] = {"the CPU backend", "the OpenCL backend", "the NPU (HTP)",
                                         "Qualcomm's GPU backend", "this QNN backend"};
  std::string text;
  for (size_t bit = 0; bit < std::size(kNames); ++bit) {
    const bool is_last = backends >> bit == 1;
    if (backends >> bit & 1) text.append(text.empty() ? "" : is_last ? " and " : ", ").append(kNames[bit]);
  }
  return text;
}

std::string OptionsPage() {
  return "# Options\n\n<!-- Made by `hexbridge-tool options` from src/options/table.cc. -->\n\n"
         "Letter case and surrounding spaces do not matter in keys, flags, choices and chip names. A bad value is an\n"
         "exception that names the key, the value and what is allowed. An unknown or misplaced key is a warning, and\n"
         "so is an option that has no effect on the backend in use. A path may start with `~`, for the home folder.\n" +
         Section("Provider options", "Pass them as `provider_options`, or to `add_provider_for_devices`.",
                 ProviderRows(), false, false) +
         Section("Session keys", "Set them with `SessionOptions.add_session_config_entry`.", SessionRows()) +
         Section("Run options", "Set them with `RunOptions.add_run_config_entry`.", RunRows()) +
         Section("Dynamic options", "Set them with `InferenceSession.set_ep_dynamic_options`.", DynamicRows()) +
         fmt::format("\n## Performance modes\n\nA performance mode is {}.\n", Describe(PerformanceModes())) +
         Section("Accepted, with no effect", "These options of Qualcomm's provider are checked, and get a warning.",
                 ProviderRows(), true);
}

}  // namespace hb
