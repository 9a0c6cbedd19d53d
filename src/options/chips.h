// The Snapdragon chips that have an NPU, and the names that people give them.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace hb {

struct Chip {
  int soc_model = 0;  // QNN's number for the chip
  int arch = 0;       // the Hexagon version, such as 73; 0 if unknown
  int vtcm_mb = 0;    // on-chip memory; 0 if unpublished
  bool has_fp16 = true;
  std::string_view names;  // comma-separated, the part number first

  // "SM8650 (soc_model 57, v75)"
  std::string Describe() const;
};

// The chip with this number. For a number that is not in the table, only `soc_model` is filled in.
Chip ChipNumbered(int soc_model);
// These parse a value of the option soc_model, and one of htp_arch. They throw InvalidArgument with the cause.
Chip ParseChip(std::string_view text);
Chip ChipForArch(std::string_view text);

// The chip to compile for when none is named or present: the X Elite.
inline constexpr int kDefaultSocModel = 60;

}  // namespace hb
