// Elementwise operators on several tensors, and casts.
#include <cmath>

#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"

namespace hb::onnx {
namespace {

template <Op kOp>
Value Combine(Import& op) {
  Value result = op.Input(0);
  for (Value next : op.Inputs(1)) result = Binary(kOp, result, next);
  return result;
}

// Whether `x` is a constant whose values fp16 holds exactly.
bool FitsFp16(Value x) {
  x = Folded(x);
  return x.is_constant() && ReadDoubles(x) == ReadDoubles(Cast(x, DType::kFloat16));
}

Value PowerOfFloat(Value base, Value exponent) {
  const DType dtype = base.dtype(), wide = WorkingType(base);
  const bool is_real = IsFloat(exponent.dtype());
  if (exponent.dtype() == dtype || (is_real && dtype == wide) || FitsFp16(exponent)) {
    return Pow(base, Cast(exponent, dtype));
  }
  base = Cast(base, wide);
  if (is_real) return Cast(Pow(base, Cast(exponent, wide)), dtype);
  // A negative base needs the exponent's parity, which a large integer loses as a float. So the sign is worked out from
  // the exponent while it is still an integer.
  Value magnitude = Pow(Abs(base), Cast(exponent, wide)), is_odd = NotEqual(Binary(Op::kFmod, exponent, 2), 0);
  return Cast(Select(And(is_odd, Less(base, 0)), -magnitude, magnitude), dtype);
}

Value Power(Import& op) {
  Value base = op.Input(0), exponent = op.Input(1);
  if (IsFloat(base.dtype())) return PowerOfFloat(base, exponent);
  // A float power that is slightly too small would be truncated to the wrong integer, so whole exponents are computed
  // in integers.
  Value whole = Pow(base, Cast(exponent, base.dtype()));
  if (!IsFloat(exponent.dtype())) return whole;
  if (const auto known = KnownNumber(exponent); known && *known == std::floor(*known)) return whole;
  Value real = Cast(Pow(AsExactFloat(base), Cast(exponent, DType::kFloat64)), base.dtype());
  return Select(Equal(exponent, Floor(exponent)), whole, real);
}

// The sum could overflow fp16 where the mean does not, so each term is divided first.
Value Mean(Import& op) {
  Value mean;
  for (Value x : op.Inputs()) mean = Plus(mean, x / static_cast<double>(op.input_count()));
  return mean;
}

Value Mod(Import& op) {
  Value divisor = op.Input(1), rest = Binary(Op::kFmod, op.Input(0), divisor);
  if (op.Flag("fmod") || !IsSigned(rest.dtype())) return rest;
  return Select(Less(Sign(rest) * Sign(divisor), 0), rest + divisor, rest);
}

Value BitShift(Import& op) {
  return Binary(op.Choice("direction", {"LEFT", "RIGHT"}) ? Op::kShiftRight : Op::kShiftLeft, op.Input(0), op.Input(1));
}

Value BitwiseNot(Import& op) { return IntTensor(op.graph(), {}, {-1}, op.Input(0).dtype()) - op.Input(0); }

Value CastTo(Import& op, DType dtype) {
  op.Ignore("saturate");  // These two apply only to 8-bit floats.
  op.Ignore("round_mode");
  return op.RawInput(0).dtype() == dtype ? op.RawInput(0) : Cast(op.Input(0), dtype);
}

void CheckCast(Import& op) {
  if (op.OutputInfo(0).bits) Refuse("it cannot make {}-bit integers", op.OutputInfo(0).bits);
}

Value CastLike(Import& op) { return CastTo(op, op.RawInput(1).dtype()); }

Value BitCast(Import& op) {
  Value x = op.Input(0);
  const DType to = TypeNumbered(op.Int("to"));
  if (op.InputInfo(0).bits || SizeOf(to) != SizeOf(x.dtype())) Refuse("the two types differ in width");
  if (x.is_constant() && to != DType::kBool) return Reinterpret(x, {to, x.shape()});
  if (to != x.dtype() && (IsFloat(to) || IsFloat(x.dtype()))) Refuse("no primitive reads the bits of a float");
  return Cast(x, to);
}

}  // namespace

Rows ArithmeticRows() {
  using enum Op;
  return {
      {"Add", 7, Combine<kAdd>},
      {"And", 7, Combine<kAnd>},
      {"BitCast", 26, BitCast, {}, "floats only as constants"},
      {"BitShift", 11, BitShift},
      {"BitwiseAnd", 18, Combine<kBitAnd>},
      {"BitwiseNot", 18, BitwiseNot},
      {"BitwiseOr", 18, Combine<kBitOr>},
      {"BitwiseXor", 18, Combine<kBitXor>},
      {"Cast",
       6,
       [](Import& op) { return CastTo(op, TypeNumbered(op.Int("to"))); },
       {},
       "not to 2 or 4 bits",
       CheckCast},
      {"CastLike", 15, CastLike, {}, "not to 2 or 4 bits", CheckCast},
      {"Div", 7, Combine<kDiv>},
      {"Equal", 7, Combine<kEqual>},
      {"Greater", 7, Combine<kGreater>},
      {"GreaterOrEqual", 12, Combine<kGreaterEqual>},
      {"Less", 7, Combine<kLess>},
      {"LessOrEqual", 12, Combine<kLessEqual>},
      {"Max", 6, Combine<kMax>},
      {"Mean", 6, Mean},
      {"Min", 6, Combine<kMin>},
      {"Mod", 10, Mod},
      {"Mul", 7, Combine<kMul>},
      {"Or", 7, Combine<kOr>},
      {"PRelu", 7, Combine<kPrelu>},
      {"Pow", 7, Power},
      {"Sub", 7, Combine<kSub>},
      {"Sum", 6, Combine<kAdd>},
      {"Where", 9, [](Import& op) { return Select(op.Input(0), op.Input(1), op.Input(2)); }},
      {"Xor", 7, Combine<kXor>},
      {"com.microsoft.BiasAdd", 1, Combine<kAdd>},
  };
}

}  // namespace hb::onnx
