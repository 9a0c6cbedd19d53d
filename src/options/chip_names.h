// Reading the names of chips, as people find them on a laptop, on a box or in a system's settings.
#pragma once

#include <vector>

#include "options/chips.h"

namespace hb {

// Parses a value of the option soc_model: one chip, or several with commas. Each is a SoC number, an architecture such
// as "v75", a part number such as "SM8650-AB" or "X1E-80-100", a name such as "Snapdragon(R) X Elite", or a processor's
// whole description. Throws InvalidArgument with the cause.
std::vector<Chip> ParseChips(std::string_view text);
// The same for htp_arch, with the chip that stands for each architecture.
std::vector<Chip> ParseArchitectures(std::string_view text);

// If `text` holds a bare number that is both a SoC's and an architecture's, a sentence that says which chip it gives
// and how to ask for the other. Otherwise it is empty.
std::string ExplainAmbiguousNumber(std::string_view text);

}  // namespace hb
