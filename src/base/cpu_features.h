// What the processor can do.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace hb {

// Within an architecture, each set includes the ones before it.
enum class Isa : uint8_t { kPortable, kAvx2, kAvx512, kAvx512Vnni, kNeonDot, kNeonI8mm };

// "portable", "avx2", "avx512", "avx512_vnni", "neon_dot", "neon_i8mm"
std::string_view NameOf(Isa isa);
// The sets that this machine runs, from kPortable up.
std::vector<Isa> RunnableIsas();
// The best of those, or the best up to the one that HEXBRIDGE_CPU_ISA names. Throws if it names none.
Isa ChosenIsa();

// Of one core, in bytes.
struct CacheSizes {
  int64_t level1 = 32 << 10, level2 = 512 << 10;
};
// A size that the system does not tell keeps its default.
CacheSizes FindCaches();

// The NEON extensions that the operating system reports, for RunnableIsas.
std::vector<Isa> ArmExtensions();

}  // namespace hb
