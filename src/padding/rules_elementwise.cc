// Elementwise operators keep the padding apart. What is left to do is to know what it holds, and to keep it finite.
#include <cmath>

#include "ir/fp16_range.h"
#include "padding/rules.h"

namespace hb::padding {
namespace {

using enum Op;

// One, or the nearest that a quantized operand has to offer.
double PositiveNumber(const Padded& x) {
  if (!x.stored) return 1;
  const Quant& quant = *x.stored->quant;
  const double steps = NearestLevel(*x.stored, std::max(1.0f, quant.scale())) - quant.zero_point();
  return steps > 0 ? static_cast<float>(steps) * quant.scale() : 1;
}

// Gives an operand padding on which the operator is finite. Its true values may still make the result infinite.
void Defuse(Padder& p, Padded& operand, double value) {
  operand = p.Fill(std::move(operand), kEveryAxis, value);
  operand.finite = std::max(operand.finite, Finite::kPadding);
}

// Whether `x` is worked out from a reduction in a few steps, as the divisor of a norm is.
bool IsStatistic(Value x, int steps = 8) {
  if (x.is(kReduceMean) || x.is(kReduceSum) || x.is(kReduceMax)) return true;
  const auto* next = std::ranges::find_if_not(x->inputs, &Value::is_constant);
  return steps > 0 && next != x->inputs.end() && IsStatistic(*next, steps - 1);
}

// A norm divides by the size of its own numerator, so an epsilon is enough. A mask would keep it from being fused.
bool IsSafeDivisor(const Padded& x, Value source) {
  return x.sign == Sign::kPositive || (x.sign == Sign::kTiny && IsStatistic(source));
}

void KeepFinite(Padder& p, Value node, std::span<Padded> in) {
  const auto make_positive = [&](size_t i) {
    if (!IsSafeDivisor(in[i], node.input(i))) Defuse(p, in[i], PositiveNumber(in[i]));
  };
  switch (node.op()) {
    case kLog:
      // These pairs are later respelled as one, in a form that cannot underflow. Their padding is as any true value.
      if (in[0].zeros == 0 && (in[0].value.is(kSoftmax) || in[0].value.is(kSigmoid))) {
        in[0].finite = Finite::kNothing;
        return;
      }
      if (in[0].sign == Sign::kTiny) return;
      [[fallthrough]];
    case kRsqrt:
      return make_positive(0);
    case kDiv:
    case kFmod:
      if (ScalarOf(in[1].value).value_or(0) == 0) make_positive(1);
      return;
    case kSqrt:
      if (in[0].sign == Sign::kAny) Defuse(p, in[0], 0);
      return;
    case kExp:
    case kAsin:
      return Defuse(p, in[0], 0);
    case kPow: {
      // Norms and GELU are written with these powers, and a mask among their nodes would keep them from being fused.
      const double exponent = ScalarOf(in[1].value).value_or(0);
      if (exponent == 2 || exponent == 3 || (exponent == 0.5 && in[0].sign != Sign::kAny) ||
          (exponent == -0.5 && IsSafeDivisor(in[0], node.input(0)))) {
        return;
      }
      Defuse(p, in[0], PositiveNumber(in[0]));
      return Defuse(p, in[1], 0);
    }
    default:
      return;
  }
}

Sign SignOf(Value result, std::span<const Padded> in) {
  const Sign first = in[0].sign, last = in.back().sign, least = std::min(first, last);
  if (result.dtype() == DType::kBool) return Sign::kNotNegative;
  if (const auto number = ScalarOf(result)) return SignOfNumber(*number);
  // Integers wrap, and a division or a cast takes them to zero.
  if (!IsFloat(result.dtype()) && !result.quant()) return Sign::kAny;
  switch (result.op()) {
    case kAbs:
    case kRelu:
      return std::max(first, Sign::kNotNegative);
    case kExp:
    case kSigmoid:
    case kSoftplus:
      return Sign::kNotNegative;
    case kSqrt:
      return first;
    case kRsqrt:
      return std::min(first, Sign::kTiny);
    case kClip:
      return std::min(SignOfNumber(result.attrs().Real(AttrKey::kMaxValue)),
                      std::max(first, SignOfNumber(result.attrs().Real(AttrKey::kMinValue))));
    case kAdd:
      return least == Sign::kAny ? least : std::max(first, last);
    case kMax:
      return std::max(first, last);
    case kMin:
      return least;
    case kMul:
      return result.input(0) == result.input(1) ? Sign::kNotNegative : std::min(least, Sign::kNotNegative);
    case kPow:
      return ScalarOf(result.input(1)) == 2 ? Sign::kNotNegative : std::min(first, Sign::kNotNegative);
    case kCast:
    case kQuantize:
    case kDequantize:
    case kConvert:
      return std::min(first, Sign::kNotNegative);
    default:
      return Sign::kAny;
  }
}

AxisSet ZerosOf(Value node, const Padded& result, std::span<const Padded> in) {
  const auto zeros = [&](size_t i) { return in[i].zeros << (node.rank() - in[i].value.rank()); };
  const bool is_finite = result.finite != Finite::kNothing;
  switch (node.op()) {
    case kAbs:
    case kNeg:
    case kRelu:
    case kCast:
    case kQuantize:
    case kDequantize:
    case kConvert:
      return zeros(0);
    case kAdd:
    case kSub:
      return zeros(0) & zeros(1);
    case kMul:
      return is_finite ? zeros(0) | zeros(1) : 0;
    case kDiv:
      return is_finite ? zeros(0) : 0;
    default:
      return 0;
  }
}

}  // namespace

Padded Align(Padder& p, Value node, std::span<Padded> operands, AxisSet skipped) {
  Padded result{{}, std::vector<Layout>(node.rank())};
  for (int axis = 0; axis < node.rank(); ++axis) {
    if ((skipped & Only(axis)) != 0 || node.dim(axis) == 1) continue;
    const auto own_axis = [&](const Padded& x) { return axis - (node.rank() - x.value.rank()); };
    const auto is_broadcast = [&](const Padded& x) { return own_axis(x) < 0 || x.value.dim(own_axis(x)) == 1; };
    const Layout* shared = nullptr;
    bool differ = false;
    for (const Padded& x : operands) {
      if (is_broadcast(x)) continue;
      differ = differ || (shared && *shared != x.axes[own_axis(x)]);
      shared = &x.axes[own_axis(x)];
    }
    result.axes[axis] = differ || !shared ? p.Plain(node, axis) : *shared;
    for (Padded& x : operands) {
      if (is_broadcast(x)) {
        if (!result.axes[axis].empty() && x.finite != Finite::kAll) result.finite = Finite::kNothing;
      } else if (differ) {
        const int own = own_axis(x);
        x = p.Compact(std::move(x), Only(own));
        if (x.axes[own] != result.axes[axis]) p.Refuse("it broadcasts an axis at one size and not at another");
      }
    }
  }
  for (const Padded& x : operands) result.finite = std::max(result.finite, x.finite);
  return result;
}

Padded PadElementwise(Padder& p, Value node) {
  std::vector<Padded> in;
  for (Value input : node->inputs) in.push_back(p[input]);
  Align(p, node, in);
  KeepFinite(p, node, in);
  Padded result = Align(p, node, in);
  Values values;
  for (const Padded& x : in) values.push_back(x.value);
  result.value = CloneWith(node, std::move(values));
  result.zeros = ZerosOf(node, result, in);
  result.sign = SignOf(result.value, in);
  const bool is_bounded = node.is(kSigmoid) || node.is(kTanh) ||
                          (node.is(kClip) && std::max(-node.attrs().Real(AttrKey::kMinValue),
                                                      node.attrs().Real(AttrKey::kMaxValue)) < kMaxFp16);
  if (!IsFloat(node.dtype()) || (is_bounded && result.finite == Finite::kPadding)) result.finite = Finite::kAll;
  if (node.is(kDequantize) && !in[0].value.quant()->per_axis() && SizeOf(in[0].value.dtype()) <= 2) {
    result.stored = in[0].value.type().element();
    if (result.stored->quant->zero_point() == Lowest(result.stored->dtype))
      result.sign = std::max(result.sign, Sign::kNotNegative);
  }
  return result;
}

}  // namespace hb::padding
