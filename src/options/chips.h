// The Snapdragon chips that have an NPU.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace hb {

struct Chip {
  int soc_model = 0;  // QNN's number for the chip
  int arch = 0;       // the Hexagon version, such as 73; 0 if unknown
  int vtcm_mb = 0;    // on-chip memory; 0 if unknown
  bool has_fp16 = true;
  std::string_view parts;    // comma-separated part numbers; empty for a chip that is not in the table
  std::string_view sold_as;  // comma-separated names, without "Snapdragon"

  // "SM8650 (soc_model 57, v75)"
  std::string Describe() const;
};

// The table. The first chip of each architecture is the one that stands for it.
std::span<const Chip> KnownChips();
// The chip with this number. For a number that is not in the table, only `soc_model` is filled in.
Chip ChipNumbered(int soc_model);

// The chip to compile for when none is named or present: the X Elite.
inline constexpr int kDefaultSocModel = 60;

}  // namespace hb
