#include "backends/opencl/formulas.h"

#include "backends/opencl/launch.h"
#include "ir/op_table.h"

namespace hb::opencl {
namespace {

using enum Op;

// The OpenCL expression of an operator, for floats and for integers. $a, $b and $c stand for the operands. $T is the
// lane type of the last input, and $U the unsigned type of the same size.
struct ClFormula {
  Op op;
  std::string_view floating, integer;  // empty where the operator is not defined
};

constexpr ClFormula Both(Op op, std::string_view text) { return {op, text, text}; }

constexpr ClFormula kFormulas[] = {
    {kAbs, "fabs($a)", "AS($T, abs($a))"},
    {kNeg, "-$a", "AS($T, -AS($U, $a))"},
    Both(kSign, "$a > ($T)0 ? ALL($T, 1) : $a < ($T)0 ? ALL($T, -1) : $a"),
    {kCeil, "ceil($a)", "$a"},
    {kFloor, "floor($a)", "$a"},
    {kRound, "rint($a)", "$a"},
    {kExp, "exp($a)"},
    {kLog, "log($a)"},
    {kSqrt, "sqrt($a)"},
    {kRsqrt, "1.0f / sqrt($a)"},
    {kSin, "sin($a)"},
    {kCos, "cos($a)"},
    {kAsin, "asin($a)"},
    {kAtan, "atan($a)"},
    {kErf, "erf($a)"},
    Both(kRelu, "$a < ($T)0 ? ALL($T, 0) : $a"),
    {kSigmoid, "1.0f / (1.0f + exp(-$a))"},
    {kTanh, "tanh($a)"},
    {kGelu, "0.5f * $a * erfc($a * -M_SQRT1_2_F)"},
    {kHardSwish, "$a * clamp($a * (1.0f / 6) + 0.5f, 0.0f, 1.0f)"},
    {kSoftplus, "fmax($a, 0.0f) + log1p(exp(-fabs($a)))"},
    {kElu, "$a < 0.0f ? $b * expm1($a) : $a"},
    {kClip, "$a < $b ? ALL(float, fmin($b, $c)) : $a > $c ? ALL(float, $c) : $a",
     "min(max($a, SATURATE($T, ALL(float, $b))), SATURATE($T, ALL(float, $c)))"},
    Both(kNot, "TRUTH($a == ($T)0)"),
    {kIsNan, "TRUTH($a != $a)"},
    {kAdd, "$a + $b", "WRAPPING($T, $U, $a, +, $b)"},
    {kSub, "$a - $b", "WRAPPING($T, $U, $a, -, $b)"},
    {kMul, "$a * $b", "WRAPPING($T, $U, $a, *, $b)"},
    {kDiv, "$a / $b", "IS_MINUS_ONE($T, $b) ? AS($T, -AS($U, $a)) : $a / SAFE_DIVISOR($T, $b)"},
    {kFmod, "fmod($a, $b)", "$a % SAFE_DIVISOR($T, $b)"},
    {kPow, "pow($a, $b)", "integer_power_$T($a, $b)"},
    {kMin, "SMALLER($a, $b)", "min($a, $b)"},
    {kMax, "LARGER($a, $b)", "max($a, $b)"},
    {kPrelu, "$a < 0.0f ? $a * $b : $a", "$a < ($T)0 ? WRAPPING($T, $U, $a, *, $b) : $a"},
    Both(kEqual, "TRUTH($a == $b)"),
    Both(kNotEqual, "TRUTH($a != $b)"),
    Both(kLess, "TRUTH($a < $b)"),
    Both(kLessEqual, "TRUTH($a <= $b)"),
    Both(kGreater, "TRUTH($a > $b)"),
    Both(kGreaterEqual, "TRUTH($a >= $b)"),
    Both(kAnd, "TRUTH($a != ($T)0) & TRUTH($b != ($T)0)"),
    Both(kOr, "TRUTH($a != ($T)0) | TRUTH($b != ($T)0)"),
    Both(kXor, "TRUTH($a != ($T)0) ^ TRUTH($b != ($T)0)"),
    {kBitAnd, "", "$a & $b"},
    {kBitOr, "", "$a | $b"},
    {kBitXor, "", "$a ^ $b"},
    // OpenCL takes a shift's distance modulo the width of the type, so longer distances are handled apart.
    {kShiftLeft, "", "AS($U, $b) < ($U)BITS_IN($T) ? WRAPPING($T, $U, $a, <<, $b) : ALL($T, 0)"},
    {kShiftRight, "", "AS($U, $b) < ($U)BITS_IN($T) ? $a >> $b : $a >> (BITS_IN($T) - 1) >> 1"},
    {kSelect, "$a != 0 ? $b : $c", "TO($T, $a) != ($T)0 ? $b : $c"},
};

// The formula of a Cast, a Quantize or a Dequantize. In it, $T is the lane type of the result.
std::string Conversion(Value node) {
  const DType from = node.input(0).dtype(), to = node.dtype();
  if (node.is(kQuantize)) {
    const std::string_view levels = "rint(TO(float, $a) / $b)";
    if (SizeOf(to) > 2) return fmt::format("SATURATE($T, add_sat(SATURATE(long, {}), TO(long, $c)))", levels);
    return fmt::format("TO(int, fmin(fmax({} + TO(float, $c), {:.1f}f), {:.1f}f))", levels, Lowest(to), Highest(to));
  }
  std::string value = "TO($T, $a)";
  if (node.is(kDequantize)) {
    value = SizeOf(from) > 2 ? "TO(float, TO(long, $a) - TO(long, $c)) * $b" : "TO(float, $a - $c) * $b";
  } else if (to == DType::kBool) {
    value = fmt::format("TRUTH($a != ({})0)", LaneOf(from));
  } else if (IsFloat(from) && to == DType::kUInt64) {
    value = "TO(long, $a < 0.0f) != 0L ? TO(ulong, SATURATE(long, $a)) : SATURATE(ulong, $a)";
  } else if (IsFloat(from) && !IsFloat(to)) {
    value = "TO($T, SATURATE(long, $a))";
  }
  return to == DType::kFloat16 ? fmt::format("round_to_fp16({})", value) : value;
}

// The formula for the node's operator and type, or an empty string if there is none.
std::string_view FormulaOf(Value node) {
  for (const ClFormula& formula : kFormulas) {
    if (formula.op == node.op()) return IsFloat(node->inputs.back().dtype()) ? formula.floating : formula.integer;
  }
  return "";
}

std::string Substitute(std::string_view formula, const std::vector<std::string>& operands, std::string_view lane) {
  std::string text;
  for (size_t i = 0; i < formula.size(); ++i) {
    if (formula[i] != '$') {
      text += formula[i];
    } else if (const char name = formula[++i]; name == 'T') {
      text += lane;
    } else if (name == 'U') {
      text += lane.ends_with("long") ? "ulong" : "uint";
    } else {
      text += operands.at(name - 'a');
    }
  }
  return text;
}

}  // namespace

bool HasFormula(Value node) { return Has(node.op(), kDeclaresType) || !FormulaOf(node).empty(); }

std::string Statement(Value node, const std::vector<std::string>& operands, std::string_view result) {
  const std::string_view lane = LaneOf(node.dtype());
  const std::string value = Has(node.op(), kDeclaresType)
                                ? Substitute(Conversion(node), operands, lane)
                                : Substitute(FormulaOf(node), operands, LaneOf(node->inputs.back().dtype()));
  std::string text = fmt::format("VECTOR({}) {} = {}; ", lane, result, value);
  if (const std::string wrapped = Wrapped(node.dtype(), result); wrapped != result && !node.is(kQuantize)) {
    text += fmt::format("{} = {}; ", result, wrapped);
  }
  if (CanFail(node)) text += Substitute("if (ANY($b == ($T)0)) REPORT_DIVISION_BY_ZERO(); ", operands, lane);
  return text;
}

std::vector<double> NumbersOf(Value node) {
  if (node.is(kElu)) return {node.attrs().Real(AttrKey::kAlpha)};
  if (node.is(kClip)) return {node.attrs().Real(AttrKey::kMinValue), node.attrs().Real(AttrKey::kMaxValue)};
  return {};
}

bool CanFail(Value node) { return (node.is(kDiv) || node.is(kFmod)) && !IsFloat(node.dtype()); }

std::string Wrapped(DType dtype, std::string_view variable) {
  if (dtype == DType::kBool) return fmt::format("TRUTH({} != 0)", variable);
  if (IsFloat(dtype) || SizeOf(dtype) >= 4) return std::string(variable);
  return fmt::format("TO(int, TO({}{}, {}))", IsSigned(dtype) ? "" : "u", SizeOf(dtype) == 1 ? "char" : "short",
                     variable);
}

}  // namespace hb::opencl
