// Transcendental functions on vectors, accurate to a few units in the last place. The coefficients are minimax fits.
// NaN passes through.
#pragma once

#include <math.h>

#include "backends/cpu/kernels/float/vector.h"
// This must come after vector.h, which configures Highway.
#include <hwy/contrib/math/math-inl.h>

namespace hb::cpu::HEXBRIDGE_ISA {

// Evaluates a polynomial by Horner's rule. The coefficient of the lowest power comes first.
template <class... Rest>
HWY_INLINE Vector Polynomial(Vector x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(first);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(first));
  }
}

inline constexpr float kLog2OfE = 1.44269504f;
// Adding this constant to a float rounds it to an integer n, and leaves n + 127 in the low bits of the sum. PowerOfTwo
// shifts those bits into the exponent field, which gives 2^n.
inline constexpr float kExponentMagic = 0x1.8p23f + 127;

HWY_INLINE Vector PowerOfTwo(Vector magic_sum) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), magic_sum)));
}

// 2^x for x from -127, which gives zero, to 127.
HWY_INLINE Vector Exp2InRange(Vector x) {
  const Vector sum = x + Splat(kExponentMagic), rest = x - (sum - Splat(kExponentMagic));
  return Polynomial(rest, 1.f, 0.693146977f, 0.240222419f, 0.0555073383f, 0.0096715233f, 0.00132647319f) *
         PowerOfTwo(sum);
}

// A fast e^x for x up to 88. Subnormal numbers are slow, so a result that would be one is zero.
HWY_INLINE Vector ExpOrZero(Vector x) { return Exp2InRange(AtLeast(x * Splat(kLog2OfE), Splat(-127))); }

HWY_INLINE Vector Exp(Vector x) {
  x = AtMost(AtLeast(x, Splat(-105)), Splat(89));
  const Vector magic = Splat(kExponentMagic), n = hn::MulAdd(x, Splat(kLog2OfE), magic) - magic;
  const Vector rest = hn::MulAdd(n, Splat(2.12194440e-4f), hn::MulAdd(n, Splat(-0.693359375f), x));
  // At the ends of the range 2^n is not a normal float. So it is applied as two factors, each of which is.
  const Vector half = hn::MulAdd(n, Splat(0.5f), magic);
  return Polynomial(rest, 1.f, 0.999999707f, 0.499991489f, 0.166676368f, 0.0418980106f, 0.00829031118f) *
         PowerOfTwo(half) * PowerOfTwo(n - (half - magic) + magic);
}

HWY_INLINE Vector Sigmoid(Vector x) {
  const Vector one = Splat(1), decay = ExpOrZero(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(hn::Gt(x, Splat(0)), one, decay) / (one + decay);
}

HWY_INLINE Vector Tanh(Vector x) {
  const Vector one = Splat(1), size = hn::Abs(x), decay = ExpOrZero(size * Splat(-2));
  const Vector small = size * Polynomial(x * x, 1.f, -0.333329465f, 0.133207226f, -0.0526716463f, 0.016437249f);
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, Splat(0.55f)), small, (one - decay) / (one + decay)), x);
}

HWY_INLINE Vector Log(Vector x) {
  const Vector special = hn::IfThenElse(hn::Eq(x, Splat(0)), Splat(-kInfinity), hn::NaN(kFloats));
  const Vector finite = hn::IfThenElse(hn::Gt(x, Splat(0)), hn::Log(kFloats, x), special);
  return hn::IfThenElse(hn::Eq(x, Splat(kInfinity)), x, finite);
}

HWY_INLINE Vector Softplus(Vector x) {
  // Up to 2^-24, log(1 + t) rounds to t. Log1p is kept from such numbers, whose squares could be subnormal and slow.
  const Vector t = Exp(hn::Neg(hn::Abs(x))), least = Splat(0x1p-24f);
  return AtLeast(x, Splat(0)) + hn::IfThenElse(hn::Gt(t, least), hn::Log1p(kFloats, hn::Max(t, least)), t);
}

HWY_INLINE Vector Elu(Vector x, Vector alpha) {
  const Vector below = hn::Expm1(kFloats, AtMost(AtLeast(x, Splat(-20)), Splat(0)));
  return hn::IfThenElse(hn::Lt(x, Splat(0)), alpha * below, x);
}

HWY_INLINE Vector Atan(Vector x) { return hn::Atan(kFloats, Clamp({-1e18f, 1e18f})(x)); }

// Highway's sine and cosine hold up to this angle.
inline constexpr float kWidestAngle = 39000;

HWY_NOINLINE inline void MendWideAngles(const float* angles, float* results, float (*exact)(float)) {
  for (int64_t i = 0; i < kLanes; ++i) {
    if (!(angles[i] >= -kWidestAngle && angles[i] <= kWidestAngle)) results[i] = exact(angles[i]);
  }
}

// Returns `result`, which is Highway's, with the C library's `exact` in the lanes whose angle is too wide for Highway.
HWY_INLINE Vector ForAnyAngle(Vector angle, Vector result, float (*exact)(float)) {
  if (hn::AllTrue(kFloats, hn::Le(hn::Abs(angle), Splat(kWidestAngle)))) return result;
  float angles[kLanes], results[kLanes];
  Whole().Store(angle, angles);
  Whole().Store(result, results);
  MendWideAngles(angles, results, exact);
  return Whole().Load(results);
}

HWY_INLINE Vector Sin(Vector x) { return ForAnyAngle(x, hn::Sin(kFloats, x), sinf); }
HWY_INLINE Vector Cos(Vector x) { return ForAnyAngle(x, hn::Cos(kFloats, x), cosf); }

// The probability that a standard normal variable exceeds t, for t from 0 to 10.
HWY_INLINE Vector NormalTail(Vector t) {
  return Exp2InRange(Polynomial(t, -1.f, -1.15112185f, -0.459041515f, -0.0530276715f, 0.0078235109f, -0.00068934424f,
                                2.38620259e-05f));
}

HWY_INLINE Vector Gelu(Vector x) {
  const Vector size = AtMost(hn::Abs(x), Splat(10));
  return hn::NegMulAdd(size, NormalTail(size), AtLeast(x, Splat(0)));
}

HWY_INLINE Vector Erf(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector small =
      size * Polynomial(x * x, 1.12837909f, -0.376119294f, 0.11273733f, -0.0263601699f, 0.00415874716f);
  const Vector large = hn::NegMulAdd(Splat(2), NormalTail(AtMost(size * Splat(1.41421356f), Splat(10))), Splat(1));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, Splat(0.75f)), small, large), x);
}

}  // namespace hb::cpu::HEXBRIDGE_ISA
