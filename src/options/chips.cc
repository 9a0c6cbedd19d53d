#include "options/chips.h"

#include <fmt/format.h>

namespace hb {
namespace {

// The architecture, the on-chip memory and fp16 are what the compiler and the validator of QAIRT 2.51 give each number.
// Its validator passes floats as SoC 30 too, but Qualcomm's AI Hub lists no fp16 for that chip.
constexpr Chip kChips[] = {
    {39, 68, 8, true, "SA8295"},
    {30, 68, 4, false, "SM8350", "888,888+"},
    {32, 68, 2, false, "SM7350", "780G"},
    {34, 68, 4, false, "SM8325"},
    {35, 68, 2, false, "SM7325", "778G,778G+,782G"},
    {37, 68, 4, false, "SC8280X", "8cx Gen 3,SQ3"},
    {38, 68, 2, false, "SM7315"},
    {62, 68, 8, true, "SA8540"},
    {93, 68, 2, false, "QCS6490,QCM6490", "RB3 Gen 2"},
    {36, 69, 8, true, "SM8450", "8 Gen 1"},
    {41, 69, 2, true, "SM7450", "7 Gen 1"},
    {42, 69, 8, true, "SM8475", "8+ Gen 1"},
    {53, 69, 8, true, "SXR2230P", "XR2 Gen 2"},
    {54, 69, 4, false, "SM7475", "7+ Gen 2"},
    {60, 73, 8, true, "SC8380XP", "X Elite,X Plus,X Plus 10-core,X 10-core,X 12-core,X1 Elite,X1 Plus,X1E,X1P"},
    {120, 73, 8, true, "SC8340XP", "X,X Plus 8-core,X1"},
    {43, 73, 8, true, "SM8550", "8 Gen 2"},
    {45, 73, 2, false, "SXR1230P"},
    {46, 73, 2, false, "SSG2115P,SAR2130P"},
    {50, 73, 2, false, "SM6450", "6 Gen 1"},
    {52, 73, 8, true, "SA8255,SA8650,SA8775"},
    {58, 73, 2, false, "SSG2125P"},
    {61, 73, 2, false, "SM7435", "7s Gen 2"},
    {64, 73, 2, false, "SM7550", "7 Gen 3"},
    {66, 73, 8, true, "QCS8550,QCM8550"},
    {68, 73, 4, false, "SM8635", "8s Gen 3"},
    {70, 73, 4, false, "SM7675", "7+ Gen 3"},
    {73, 73, 2, false, "SM7635", "7s Gen 3"},
    {74, 73, 2, false, "SM6650", "6 Gen 4"},
    {76, 73, 2, false, "SM6475", "6 Gen 3"},
    {77, 73, 8, true, "QCS9075,QCS9100", "IQ-9075,IQ-9100"},
    {78, 73, 2, false, "QCM6690,QCS6690", "Q-6690"},
    {85, 73, 8, false, "SM8735", "8s Gen 4"},
    {86, 73, 4, false, "SM7750", "7 Gen 4"},
    {57, 75, 8, true, "SM8650", "8 Gen 3"},
    {67, 75, 8, true, "SA7255,SA8620"},
    {82, 75, 8, true, "QCS8275,QCS8300", "IQ-8275,IQ-8300"},
    {90, 75, 8, true, "QCS8625"},
    {69, 79, 8, true, "SM8750", "8 Elite"},
    {75, 79, 8, true, "SXR2330P"},
    {87, 81, 8, true, "SM8850", "8 Elite Gen 5"},
    {72, 81, 16, true, "SA8797"},
    {88, 81, 8, true, "SC8480XP", "X2 Elite,X2 Elite Extreme,X2 Plus,X2,X2E,X2P"},
    {95, 81, 4, false, "SAR2230P"},
    {96, 81, 4, false, "SW6100"},
    {97, 81, 8, true, "SM8845", "8 Gen 5"},
    {113, 85, 8, true, "SM8950", "8 Elite Gen 6"},
    {103, 85, 12, true, "SM8975", "8 Elite Extreme Gen 6"},
};

}  // namespace

std::string Chip::Describe() const {
  if (parts.empty()) return fmt::format("soc_model {}{}", soc_model, arch ? fmt::format(" (v{})", arch) : "");
  return fmt::format("{} (soc_model {}, v{})", parts.substr(0, parts.find(',')), soc_model, arch);
}

std::span<const Chip> KnownChips() { return kChips; }

Chip ChipNumbered(int soc_model) {
  for (const Chip& chip : kChips) {
    if (chip.soc_model == soc_model) return chip;
  }
  return {soc_model};
}

}  // namespace hb
