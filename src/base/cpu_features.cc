#include "base/cpu_features.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(_M_X64)
#include <intrin.h>
#endif

namespace hb {
namespace {

constexpr std::array<std::string_view, 7> kNames{"portable", "avx2",     "avx512",   "avx512_vnni",
                                                 "amx",      "neon_dot", "neon_i8mm"};

#if defined(_M_X64) || defined(__x86_64__)
// The registers EAX to EDX after a CPUID instruction.
struct Leaf {
  uint32_t a, b, c, d;
};

Leaf Identify(int number, int subleaf = 0) {
  Leaf leaf{};
#ifndef __x86_64__
  __cpuidex(reinterpret_cast<int*>(&leaf), number, subleaf);
#else
  __cpuid_count(number, subleaf, leaf.a, leaf.b, leaf.c, leaf.d);
#endif
  return leaf;
}

// The groups of registers that the operating system saves.
uint64_t SavedState() {
#ifndef __x86_64__
  return _xgetbv(0);
#else
  uint32_t low = 0, high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
#endif
}

bool HasBits(uint64_t word, std::initializer_list<int> bits) {
  return std::all_of(bits.begin(), bits.end(), [&](int bit) { return (word >> bit & 1) != 0; });
}

bool HasAmx() {
  // AMX-TILE and AMX-INT8, and the saving of the tiles' configuration and of their data.
  if (Identify(0).a < 0x1E || !HasBits(Identify(7).d, {24, 25}) || !HasBits(SavedState(), {17, 18})) return false;
  // Palette 1 must have 8 tiles of 16 rows of 64 bytes, and the multiplier must take whole tiles.
  const Leaf palette = Identify(0x1D, 1), multiplier = Identify(0x1E);
  return palette.b >> 16 >= 8 && (palette.c & 0xFFFF) >= 16 && (palette.b & 0xFFFF) >= 64 &&
         (multiplier.b & 0xFF) >= 16 && (multiplier.b >> 8 & 0xFFFF) >= 64;
}

// Asking for AMX enlarges the signal frames of the whole process, so that is not done if `cap` is below it.
std::vector<Isa> Extensions(Isa cap) {
  // FMA, XSAVE in use, AVX and F16C.
  if (Identify(0).a < 7 || !HasBits(Identify(1).c, {12, 27, 28, 29})) return {};
  const Leaf leaf = Identify(7);
  // BMI, AVX2 and BMI2.
  if (!HasBits(SavedState(), {1, 2}) || !HasBits(leaf.b, {3, 5, 8})) return {};
  // AVX-512 F, DQ, CD, BW and VL.
  if (!HasBits(SavedState(), {5, 6, 7}) || !HasBits(leaf.b, {16, 17, 28, 30, 31})) return {Isa::kAvx2};
  if (!HasBits(leaf.c, {11})) return {Isa::kAvx2, Isa::kAvx512};
  if (cap < Isa::kAmx || !HasAmx() || !RequestAmx()) return {Isa::kAvx2, Isa::kAvx512, Isa::kAvx512Vnni};
  return {Isa::kAvx2, Isa::kAvx512, Isa::kAvx512Vnni, Isa::kAmx};
}
#else
std::vector<Isa> Extensions(Isa) { return ArmExtensions(); }
#endif

constexpr auto kLastIsa = static_cast<Isa>(kNames.size() - 1);

std::vector<Isa> RunnableUpTo(Isa cap) {
  std::vector<Isa> isas = Extensions(cap);
  isas.insert(isas.begin(), Isa::kPortable);
  std::erase_if(isas, [&](Isa isa) { return isa > cap; });
  return isas;
}

}  // namespace

std::string_view NameOf(Isa isa) { return kNames[static_cast<size_t>(isa)]; }

std::vector<Isa> RunnableIsas() { return RunnableUpTo(kLastIsa); }

Isa ChosenIsa() {
  const auto text = GetVariable("HEXBRIDGE_CPU_ISA");
  if (!text) return RunnableIsas().back();
  const auto* name = std::find(kNames.begin(), kNames.end(), Lowercase(Trim(*text)));
  if (name == kNames.end()) {
    Fail<InvalidArgument>("HEXBRIDGE_CPU_ISA is '{}'; it must be one of {}", *text,
                          Enumerate({kNames.begin(), kNames.end()}, kNames.size()));
  }
  return RunnableUpTo(static_cast<Isa>(name - kNames.begin())).back();
}

}  // namespace hb
