#include "options/chips.h"

#include "base/error.h"
#include "base/text.h"

namespace hb {
namespace {

constexpr Chip kChips[] = {
    {39, 68, 8, true, "SA8295"},
    {30, 68, 4, false, "SM8350,888"},
    {35, 68, 0, false, "SM7325,778G"},
    {37, 68, 0, true, "SC8280X,SC8280XP,8cx Gen 3"},
    {93, 68, 2, false, "QCS6490,QCM6490,RB3 Gen 2"},
    {36, 69, 8, true, "SM8450,8 Gen 1"},
    {42, 69, 8, true, "SM8475,8+ Gen 1"},
    {53, 69, 8, true, "SXR2230P,XR2 Gen 2"},
    {60, 73, 0, true, "SC8380XP,X Elite,SC8340XP,X Plus"},
    {43, 73, 8, true, "SM8550,8 Gen 2"},
    {52, 73, 8, true, "SA8255,SA8650,SA8775"},
    {66, 73, 0, true, "QCS8550"},
    {68, 73, 0, true, "SM8635"},
    {70, 73, 0, true, "SM7675"},
    {77, 73, 8, true, "QCS9075,QCS9100,IQ-9075"},
    {78, 73, 0, false, "QCM6690"},
    {86, 73, 0, false, "SM7750,7 Gen 4"},
    {57, 75, 8, true, "SM8650,8 Gen 3"},
    {67, 75, 0, true, "SA7255,SA8620"},
    {82, 75, 0, true, "QCS8275,QCS8300,IQ-8275"},
    {69, 79, 8, true, "SM8750,8 Elite"},
    {75, 79, 8, true, "SXR2330P"},
    {87, 81, 8, true, "SM8850,8 Elite Gen 5"},
    {72, 81, 16, true, "SA8797"},
    {88, 81, 0, true, "SC8480XP,X2 Elite"},
    {97, 81, 8, true, "SM8845"},
    {113, 85, 0, true, "SM8950,8 Elite Gen 6"},
    {103, 85, 0, true, "SM8975,8 Elite Extreme Gen 6"},
};

// Normalizes a chip's name for comparison, so that "Snapdragon X-Elite" and "xelite" are equal.
std::string NormalizedName(std::string_view name) {
  std::string text = Lowercase(name);
  std::erase_if(text, [](char letter) { return letter == ' ' || letter == '-' || letter == '_'; });
  for (const std::string_view brand : {"qualcomm", "snapdragon"}) {
    if (text.starts_with(brand)) text.erase(0, brand.size());
  }
  return text;
}

}  // namespace

std::string Chip::Describe() const {
  if (names.empty()) return fmt::format("soc_model {}{}", soc_model, arch ? fmt::format(" (v{})", arch) : "");
  return fmt::format("{} (soc_model {}, v{})", names.substr(0, names.find(',')), soc_model, arch);
}

Chip ChipNumbered(int soc_model) {
  for (const Chip& chip : kChips) {
    if (chip.soc_model == soc_model) return chip;
  }
  return {soc_model};
}

Chip ParseChip(std::string_view text) {
  std::vector<std::string> known;
  for (const Chip& chip : kChips) {
    for (std::string& name : Split(chip.names, ',')) {
      if (NormalizedName(name) == NormalizedName(text)) return chip;
      known.push_back(std::move(name));
    }
  }
  // Qualcomm numbers its chips in order, and is far from this limit.
  constexpr int kLargestNumber = 255;
  const auto number = ParseInteger(text);
  if (number && *number > 0 && *number <= kLargestNumber) return ChipNumbered(static_cast<int>(*number));
  Fail<InvalidArgument>("it must be a QNN SoC number from 1 to {}, such as 60, or one of the chips {}", kLargestNumber,
                        Enumerate(known, known.size()));
}

Chip ChipForArch(std::string_view text) {
  const std::string name = Lowercase(text);
  std::vector<std::string> known;
  for (const Chip& chip : kChips) {
    const std::string number = std::to_string(chip.arch);
    if (name == number || name == "v" + number) return chip;
    if (known.empty() || known.back() != number) known.push_back(number);
  }
  Fail<InvalidArgument>("it must be one of 0, {}", Enumerate(known, known.size()));
}

}  // namespace hb
