// The capacities that a decoder's graphs are compiled for.
#pragma once

#include <string_view>

#include "ir/type.h"

namespace hb::decoder {

// What the option decoder_sizes names. Each list ascends, and may be empty.
struct DeclaredCapacities {
  Ints cache, source, batch;
};

// Throws InvalidArgument.
DeclaredCapacities ParseCapacities(std::string_view text);

// The default ladders. Attention on the NPU costs as much as the weights at about 4,096 rows, so a cache's capacity
// follows the text, but in steps that are long enough to repay a compile.
int64_t CacheCapacity(int64_t rows);
int64_t SourceCapacity(int64_t rows);

}  // namespace hb::decoder
