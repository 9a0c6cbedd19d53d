// The Snapdragon chips that have an NPU, and the names that people give them.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace hb {

struct Chip {
  int soc_model = 0;
  int arch = 0;     // 0 if unknown
  int vtcm_mb = 0;  // on-chip memory; 0 if unpublished
  bool has_fp16 = true;
  std::string_view names;  // comma-separated, the part number first

  // "SM8650 (soc_model 57, v75)"
  std::string Describe() const;
};

// The first chip of each architecture is the one that stands for it.
std::span<const Chip> Chips();
// A number that is not in the table gives a chip of which only that is known.
Chip ChipNumbered(int soc_model);
// These throw InvalidArgument with the cause.
Chip ParseChip(std::string_view text);
Chip ChipForArch(std::string_view text);

inline constexpr int kDefaultSocModel = 60;

}  // namespace hb
