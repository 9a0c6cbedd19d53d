#include "ep_context/compatibility.h"

#include <algorithm>

namespace hb {
namespace {

constexpr std::string_view kSdkField = "sdk=";

int NumberIn(std::string_view field) {
  return static_cast<int>(std::clamp<int64_t>(ParseInteger(field).value_or(0), 0, INT32_MAX));
}

CompiledFor ParseOurs(std::span<const std::string> fields) {
  CompiledFor made;
  for (const std::string& field : fields) {
    if (field.starts_with(kSdkField)) made.sdk = qnn::SdkVersion(field.substr(kSdkField.size()));
    if (ParseInteger(field)) made.archs.push_back(NumberIn(field));
  }
  return made;
}

// The fields are "v2", the backend, the SDK, the API, the architectures, the SoCs, the on-chip memories and a flag.
// Either an architecture or a SoC may be 0. With several chips, each list has commas and the model holds a DLC file.
CompiledFor ParseQualcomms(std::span<const std::string> fields) {
  const int arch = NumberIn(fields[4]) ? NumberIn(fields[4]) : ChipNumbered(NumberIn(fields[5])).arch;
  const bool is_dlc = (fields[4] + fields[5]).find(',') != std::string::npos;
  // With neither, their provider compiles for v68.
  const bool is_default = fields[4] == "0" && fields[5] == "0";
  return {{is_default ? 68 : arch}, qnn::SdkVersion(fields[2]), NumberIn(fields[6]), !is_dlc};
}

}  // namespace

Suitability SuitabilityOfArch(int made_for, int arch) {
  if (made_for == 0 || arch == 0 || made_for == arch) return Suitability::kOptimal;
  // Qualcomm's provider runs a binary on any later architecture, except across the step to v73.
  constexpr int kBreak = 73;
  const bool runs = made_for < arch && (made_for >= kBreak) == (arch >= kBreak);
  return runs ? Suitability::kBetterRecompiled : Suitability::kUnsupported;
}

std::string CompatibilityInfo(std::span<const Target> targets) {
  std::string info = "hexbridge:1";
  for (const Target& target : targets) info += fmt::format(":{}", target.chip.arch);
  const auto [major, minor] = qnn::SdkVersion(targets[0].backend->build_id);
  return targets[0].has_chips ? fmt::format("{}:{}{}.{}", info, kSdkField, major, minor) : info;
}

Suitability CompiledFor::On(const Chip& chip, std::string_view build_id) const {
  const bool is_newer = !build_id.empty() && sdk > qnn::SdkVersion(build_id);
  Suitability best = Suitability::kUnsupported;
  if (!is_loadable || is_newer || (chip.vtcm_mb > 0 && vtcm_mb > chip.vtcm_mb)) return best;
  for (const int arch : archs) best = std::max(best, SuitabilityOfArch(arch, chip.arch));
  return best;
}

std::optional<CompiledFor> ParseCompatibilityInfo(std::string_view info) {
  const std::vector<std::string> fields = Split(info, ':');
  if (fields.size() >= 3 && fields[0] == "hexbridge" && fields[1] == "1")
    return ParseOurs(std::span(fields).subspan(2));
  if (fields.size() == 8 && fields[0] == "v2" && NumberIn(fields[1]) == abi::kHtpBackend) return ParseQualcomms(fields);
  // Their first form: the backend, the SDK, the API, the binary's version, the architecture and a flag.
  if (fields.size() == 6 && NumberIn(fields[0]) == abi::kHtpBackend) {
    return CompiledFor{{NumberIn(fields[4])}, qnn::SdkVersion(fields[1])};
  }
  return std::nullopt;
}

}  // namespace hb
