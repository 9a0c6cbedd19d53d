// hexbridge-tool chips: the table of chips, or those that a value of soc_model names.
#include "options/chip_names.h"
#include "tool/command.h"

namespace hb::tool {

int ChipsCommand(Words words) {
  auto flags = ParseFlags(words, {"--soc"});
  const std::string text = flags["--soc"];
  std::vector<Chip> chips(KnownChips().begin(), KnownChips().end());
  try {
    if (!text.empty()) chips = ParseChips(text);
  } catch (const InvalidArgument& error) {
    Fail<InvalidArgument>("--soc cannot be '{}': {}", text, error.what());
  }
  const std::string note = ExplainAmbiguousNumber(text);
  Json rows = Json::array();
  std::string table = "soc_model  arch  VTCM   fp16  names\n";
  for (const Chip& chip : chips) {
    const std::vector<std::string> names = Split(fmt::format("{},{}", chip.parts, chip.sold_as), ',');
    rows.push_back({{"soc_model", chip.soc_model},
                    {"htp_arch", chip.arch},
                    {"vtcm_mb", chip.vtcm_mb},
                    {"fp16", chip.has_fp16},
                    {"names", names}});
    table += chip.parts.empty() ? fmt::format("{:>9}  not in the table\n", chip.soc_model)
                                : fmt::format("{:>9}  v{}   {:>2} MB  {:<4}  {}\n", chip.soc_model, chip.arch,
                                              chip.vtcm_mb, chip.has_fp16 ? "yes" : "no", Enumerate(names, SIZE_MAX));
  }
  fmt::print("{}\n", flags.contains("--json") ? JsonText({{"chips", rows}, {"note", note}}) : table + note);
  return 0;
}

}  // namespace hb::tool
