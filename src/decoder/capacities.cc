#include "decoder/capacities.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/text.h"
#include "decoder/ports.h"

namespace hb::decoder {

DeclaredCapacities ParseCapacities(std::string_view text) {
  DeclaredCapacities declared;
  for (const std::string& item : Split(Lowercase(text), ';')) {
    const size_t mark = item.find_first_of(":=");
    const std::string_view name = mark == std::string::npos ? "cache" : Trim(std::string_view(item).substr(0, mark));
    Ints* sizes = name == "cache"    ? &declared.cache
                  : name == "source" ? &declared.source
                  : name == "batch"  ? &declared.batch
                                     : nullptr;
    Ints given;
    for (const std::string& part : Split(item.substr(mark + 1), ',')) given.push_back(ParseInteger(part).value_or(0));
    if (!sizes || given.empty() || std::ranges::min(given) < 1 || std::ranges::max(given) > kLargestCapacity) {
      Fail<InvalidArgument>(
          "The option decoder_sizes cannot hold '{}': it takes the capacities of the cache, as in 1024,4096, and after "
          "a ';' perhaps batch:1,4 or source:1500. Sizes are from 1 to {}.",
          item, kLargestCapacity);
    }
    *sizes = Join(*sizes, given);
    std::ranges::sort(*sizes);
    sizes->erase(std::unique(sizes->begin(), sizes->end()), sizes->end());
  }
  return declared;
}

int64_t CacheCapacity(int64_t rows) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(rows, 512)));
}

// A source does not grow, so a long one wastes less on a finer ladder. Whisper's has 1,500 rows.
int64_t SourceCapacity(int64_t rows) {
  return rows > 512 ? RoundUp(rows, 512) : static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(rows, 128)));
}

}  // namespace hb::decoder
