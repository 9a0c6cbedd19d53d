// The macros and functions that the formulas in formulas.cc use, beyond OpenCL's own. The macros evaluate their
// operands more than once, so those must be plain variables.

#define SUM(a, b) ((a) + (b))
#define PRODUCT(a, b) ((a) * (b))
// Unlike fmax and fmin, these give NaN if either operand is NaN.
#define LARGER(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))

// Signed overflow is undefined, so arithmetic that must wrap is unsigned.
#define WRAPPING(type, bits, a, operator, b) AS(type, AS(bits, a) operator AS(bits, b))
// Integer division can trap on a divisor of 0, and on -1 with the lowest number. This replaces both by 1. The caller
// reports the first as a fault, and computes the second apart.
#define SAFE_DIVISOR(type, b) (b == (type)0 || IS_MINUS_ONE(type, b) ? ALL(type, 1) : b)
#define IS_MINUS_ONE(type, b) (b == (type)-1 && b < (type)1)

#define BITS_IN(type) (8 * (int)sizeof(type))

// Integer Pow, by repeated squaring. A negative exponent gives 0 for every base but 1 and -1.
#define DEFINE_POWER(type, bits)                                                                       \
  static VECTOR(type) integer_power_##type(VECTOR(type) base, VECTOR(type) exponent) {                 \
    VECTOR(bits) power = ALL(bits, 1), square = AS(bits, base);                                        \
    for (VECTOR(bits) left = AS(bits, exponent); ANY(left != (bits)0); left >>= 1) {                   \
      power = (left & (bits)1) != (bits)0 ? power * square : power;                                    \
      square *= square;                                                                                \
    }                                                                                                  \
    return exponent < (type)0 && base != (type)1 && base != (type)-1 ? ALL(type, 0) : AS(type, power); \
  }
DEFINE_POWER(int, uint)
DEFINE_POWER(uint, uint)
DEFINE_POWER(long, ulong)
DEFINE_POWER(ulong, ulong)

static VECTOR(float) round_to_fp16(VECTOR(float) x) {
  ushort bits[WIDTH];
  VECTOR(vstore_half)(x, 0, (half*)bits);
  return VECTOR(vload_half)(0, (const half*)bits);
}
