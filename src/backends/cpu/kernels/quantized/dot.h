// The integer dot-product instruction of each instruction set. Sums must be exact, and x86's vpmaddubsw saturates. So
// without VNNI the operands are widened to words, which here always means int16.
#pragma once

#include "backends/cpu/kernels/quantized/vector.h"

// MSVC defines no macros for these extensions, so we tell them by the name of the instruction set being compiled.
#define HEXBRIDGE_DOT_portable 0
#define HEXBRIDGE_DOT_avx2 0
#define HEXBRIDGE_DOT_avx512 0
#define HEXBRIDGE_DOT_avx512_vnni 1
#define HEXBRIDGE_DOT_neon_dot 2
#define HEXBRIDGE_DOT_neon_i8mm 3
#define HEXBRIDGE_DOT HWY_CONCAT(HEXBRIDGE_DOT_, HEXBRIDGE_ISA)
#define HEXBRIDGE_VNNI (HEXBRIDGE_DOT == 1)
#define HEXBRIDGE_SDOT (HEXBRIDGE_DOT >= 2)
#define HEXBRIDGE_SMMLA (HEXBRIDGE_DOT == 3)

namespace hb::cpu::quantized::HEXBRIDGE_ISA {

// The extension that brings smmla also brings usmmla and usdot, whose left operand is unsigned, as most tensors are.
inline constexpr LhsFormat kLhsFormat = HEXBRIDGE_VNNI || HEXBRIDGE_SMMLA ? LhsFormat::kUnsignedBytes
                                        : HEXBRIDGE_SDOT                  ? LhsFormat::kSignedBytes
                                                                          : LhsFormat::kWords;
inline constexpr int64_t kGroup = HEXBRIDGE_SMMLA ? 8 : kLhsFormat == LhsFormat::kWords ? 2 : 4;
inline constexpr int64_t kLhsValueBytes = kLhsFormat == LhsFormat::kWords ? 2 : 1;

// Adds to each 32-bit lane of `sums` the dot product of the two words that `a` and `b` have in that lane.
HWY_INLINE IntVector DotWords(IntVector sums, IntVector a, IntVector b) {
#if HEXBRIDGE_VNNI && HWY_COMPILER_GCC_ACTUAL
  // With VNNI's intrinsics, GCC 12 copies the sums to another register and back. Inline assembly avoids that.
  asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
#elif HEXBRIDGE_VNNI
  sums.raw = _mm512_dpwssd_epi32(sums.raw, a.raw, b.raw);
#else
  sums += hn::WidenMulPairwiseAdd(kInts, hn::BitCast(kWords, a), hn::BitCast(kWords, b));
#if HWY_ARCH_X86 && !HWY_COMPILER_MSVC
  // Without this barrier, the compiler does all of a tile's multiplications first, and runs out of registers.
  asm volatile("" : "+v"(sums.raw));
#endif
#endif
  return sums;
}

// As DotWords, with the set's best instruction. `a` holds values in kLhsFormat, and `b` signed values of the same size.
HWY_INLINE IntVector Dot(IntVector sums, IntVector a, IntVector b) {
#if HEXBRIDGE_VNNI && HWY_COMPILER_GCC_ACTUAL
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
  return sums;
#elif HEXBRIDGE_VNNI
  return IntVector{_mm512_dpbusd_epi32(sums.raw, a.raw, b.raw)};
#elif HEXBRIDGE_SMMLA
  return IntVector(vusdotq_s32(sums.raw, vreinterpretq_u8_s32(a.raw), vreinterpretq_s8_s32(b.raw)));
#elif HEXBRIDGE_SDOT
  return IntVector(vdotq_s32(sums.raw, vreinterpretq_s8_s32(a.raw), vreinterpretq_s8_s32(b.raw)));
#else
  return DotWords(sums, a, b);
#endif
}

// The mask that converts a quantized byte to kLhsFormat by exclusive or.
HWY_INLINE ByteVector ByteFlip(bool is_signed) {
  return hn::Set(kBytes, is_signed != (kLhsFormat == LhsFormat::kSignedBytes) ? 0x80 : 0);
}

// These load `count` quantized values, or a whole vector if that is less, and convert them to LhsFormat::kWords.
HWY_INLINE WordVector LoadWords(const uint8_t* quantized, int64_t count, DType dtype) {
  const hn::Rebind<uint8_t, decltype(kWords)> d;
  return hn::PromoteTo(kWords, LoadUpTo(d, quantized, count) ^ hn::Set(d, SignBit(dtype)));
}

HWY_INLINE WordVector LoadWords(const int16_t* quantized, int64_t count, DType dtype) {
  return LoadUpTo(kWords, quantized, count) ^ hn::Set(kWords, static_cast<int16_t>(SignBit(dtype) ^ 0x8000));
}

}  // namespace hb::cpu::quantized::HEXBRIDGE_ISA
