// The vector types and basic operations that every kernel file starts from.
//
// A kernel file is compiled once for each instruction set, with that set's flags and with HEXBRIDGE_ISA naming its
// namespace. It must define nothing outside that namespace, and call no inline function of the standard library. The
// linker keeps only one copy of such a function, and might keep one that this processor cannot run.
#pragma once

#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLE_PCLMUL_AES
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "backends/cpu/kernels/float/kernels.h"

namespace hb::cpu::HEXBRIDGE_ISA {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr float kInfinity = __builtin_huge_valf();

HWY_INLINE int64_t Lesser(int64_t a, int64_t b) { return a < b ? a : b; }
HWY_INLINE int64_t Greater(int64_t a, int64_t b) { return a > b ? a : b; }
HWY_INLINE Vector Splat(float value) { return hn::Set(kFloats, value); }

// Whole and Partial say which lanes of a vector are in use: all, or the first `count`. A loop body that takes either as
// `lanes` handles the end of a row with no code of its own. `Else` replaces the unused lanes.
struct Whole {
  HWY_INLINE Vector Load(const float* from) const { return hn::LoadU(kFloats, from); }
  HWY_INLINE void Store(Vector v, float* to) const { hn::StoreU(v, kFloats, to); }
  HWY_INLINE Vector Else(Vector v, Vector /*unused lanes*/) const { return v; }
};
struct Partial {
  size_t count;
  HWY_INLINE Vector Load(const float* from) const { return hn::LoadN(kFloats, from, count); }
  HWY_INLINE void Store(Vector v, float* to) const { hn::StoreN(v, kFloats, to, count); }
  HWY_INLINE Vector Else(Vector v, Vector rest) const { return hn::IfThenElse(hn::FirstN(kFloats, count), v, rest); }
};

// Calls visit(index, lanes) for each vector of a row of `count` floats. `lanes` is Whole, or Partial at the end.
template <class Visit>
HWY_INLINE HWY_FLATTEN void ForEachVector(int64_t count, Visit visit) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) visit(i, Whole());
  if (i < count) visit(i, Partial{static_cast<size_t>(count - i)});
}

// AtLeast and AtMost clamp `x` and keep a NaN in it. The order of operands matters on x86, whose instructions return
// the second when either is NaN.
HWY_INLINE Vector AtLeast(Vector x, Vector low) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  return hn::Max(low, x);
#elif HWY_TARGET_IS_NEON
  return Vector(vmaxq_f32(x.raw, low.raw));
#else
  return hn::IfThenElse(hn::Lt(x, low), low, x);
#endif
}

HWY_INLINE Vector AtMost(Vector x, Vector high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  return hn::Min(high, x);
#elif HWY_TARGET_IS_NEON
  return Vector(vminq_f32(x.raw, high.raw));
#else
  return hn::IfThenElse(hn::Gt(x, high), high, x);
#endif
}

struct Clamp {
  Vector low, high;
  HWY_INLINE explicit Clamp(const Bounds& bounds) : low(Splat(bounds.low)), high(Splat(bounds.high)) {}
  HWY_INLINE Vector operator()(Vector x) const { return AtMost(AtLeast(x, low), high); }
};

// The IR's Max and Min, which give NaN if either operand is NaN.
HWY_INLINE Vector Maximum(Vector a, Vector b) { return hn::IfThenElse(hn::IsNaN(b), b, AtLeast(a, b)); }
HWY_INLINE Vector Minimum(Vector a, Vector b) { return hn::IfThenElse(hn::IsNaN(b), b, AtMost(a, b)); }

// On Arm, this makes the compiler put `value` in a register at this point, and forget where it came from. The compiler
// then cannot move work across this point, or merge a load with the instruction that uses it. bench/arm_loops.py shows
// what each use gains.
template <class T>
HWY_INLINE void Pin([[maybe_unused]] T& value) {
#if HWY_TARGET_IS_NEON && !HWY_COMPILER_MSVC
  if constexpr (std::is_integral_v<T> || std::is_pointer_v<T>) {
    asm volatile("" : "+r"(value));
  } else {
    asm volatile("" : "+w"(value));
  }
#endif
}

// Splats a factor from memory. NEON can multiply by one lane, which saves the vector unit that a splatting load takes.
HWY_INLINE Vector SplatFactor(float value) {
  Pin(value);
  return Splat(value);
}

// Fetches a cache line into the second-level cache.
HWY_INLINE void Prefetch(const char* address) {
#if HWY_COMPILER_MSVC
  hwy::Prefetch(address);
#else
  __builtin_prefetch(address, 0, 2);
#endif
}

}  // namespace hb::cpu::HEXBRIDGE_ISA
