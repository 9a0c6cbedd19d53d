// The processor's instruction sets and cache sizes, by which the CPU backend chooses its kernels and tile sizes.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace hb {

// The instruction sets that have kernels. Within an architecture, each set includes the ones before it.
enum class Isa : uint8_t { kPortable, kAvx2, kAvx512, kAvx512Vnni, kAmx, kNeonDot, kNeonI8mm };

// "portable", "avx2", "avx512", "avx512_vnni", "amx", "neon_dot", "neon_i8mm"
std::string_view NameOf(Isa isa);
// The sets that this machine runs, from kPortable up.
std::vector<Isa> RunnableIsas();
// The best set that this machine runs, capped by the variable HEXBRIDGE_CPU_ISA if that is set. Throws InvalidArgument
// if the variable holds an unknown name.
Isa ChosenIsa();

// The data caches of one core, in bytes.
struct CacheSizes {
  int64_t level1 = 32 << 10, level2 = 512 << 10;
};
// Asks the operating system. A size that it does not report keeps its default.
CacheSizes FindCaches();

// The NEON extensions that the operating system reports, for RunnableIsas.
std::vector<Isa> ArmExtensions();
// Asks the operating system to let all threads of this process use AMX's registers, for RunnableIsas.
bool RequestAmx();

}  // namespace hb
