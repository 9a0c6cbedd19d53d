// Workarounds for float arithmetic. HTP's fp16 has no infinity, and some of its functions are right over only a part of
// their range.
#include <cmath>

#include "ir/fp16_range.h"
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/htp/bounds.h"
#include "passes/htp/workarounds/workarounds.h"

namespace hb {
namespace {

using enum Op;

// HTP divides by multiplying with the divisor's inverse, and flushes a subnormal inverse to zero. This is the largest
// number whose inverse is normal in fp16.
constexpr double kInvertible = 0x1p14;

bool ReadsFloats(Value node) { return IsFloat(node.input(0).dtype()) && !TouchesQuant(node); }

// HTP turns a constant beyond fp16's range into garbage, so constants are clamped to that range. Masks of -3.4e38 are
// the usual case.
Value ClampConstants(Value node) {
  Values inputs = node->inputs;
  for (Value& input : inputs) {
    if (input.is_constant() && IsFloat(input.dtype()) && OverflowsFp16(input)) {
      input = Clip(input, -kMaxFp16, kMaxFp16);
    }
  }
  Attrs attrs = node.attrs();
  for (Attr& attr : attrs.items) attr.real = std::clamp(attr.real, -kMaxFp16, kMaxFp16);
  if (TouchesQuant(node) || !IsFloat(node.dtype())) attrs = node.attrs();
  return inputs == node->inputs && attrs == node.attrs() ? Value()
                                                         : CloneWith(node, std::move(inputs), std::move(attrs));
}

// A scalar factor that fp16 cannot hold as a normal number is applied as two factors that it can. One beyond 2^24 can
// only be a mask, and is left to ClampConstants.
Value SplitFactor(Value node) {
  for (int side = node.is(kDiv); side < 2 && ReadsFloats(node); ++side) {
    const double number = ScalarOf(node.input(side)).value_or(1), factor = node.is(kDiv) ? 1 / number : number;
    const double size = std::abs(factor), root = std::sqrt(size);
    const bool large = size > kMaxFp16 && size <= 0x1p24, small = size < 1 / kInvertible && size >= 0x1p-28;
    if (!large && !small) continue;
    Value y = Reshape(node.input(1 - side) * root * std::copysign(root, factor), node.shape());
    return large ? Clip(y, -kMaxFp16, kMaxFp16) : y;
  }
  return {};
}

// On HTP, comparisons are false for a value beyond fp16's largest number, but arithmetic brings such a value back into
// range. So a test for equality with infinity halves the value and compares it with half of that number.
Value TestForOverflow(Value node) {
  for (int side = 0; side < 2 && ReadsFloats(node); ++side) {
    const double bound = ScalarOf(node.input(side)).value_or(0);
    if (!std::isinf(bound)) continue;
    return Reshape(GreaterEqual(node.input(1 - side) * std::copysign(0.5, bound), kMaxFp16 / 2), node.shape());
  }
  return {};
}

// HTP's Exp gives garbage below about -90, and its Atan beyond 32,768. In fp16 both are flat well before that, so their
// operands are clamped.
Value ClampOperand(Value node) {
  if (!ReadsFloats(node)) return {};
  return CloneWith(node, {node.is(kExp) ? Clip(node.input(0), -20, 12) : Clip(node.input(0), -4096, 4096)});
}

// HTP's Log of zero is -7.6, which is above the logarithm of many positive numbers. So the operand is raised to at
// least the smallest fp16 number, by a Clip, since a Max can take ten times as long.
Value LogOfPositive(Value node) {
  Value x = node.input(0);
  return ReadsFloats(node) && LowerBound(x) < kMinFp16 ? Log(Clip(x, kMinFp16, kMaxFp16)) : Value();
}

Value WholePower(Value x, int64_t exponent) {
  if (exponent < 2) return exponent == 1 ? x : Full(x.graph(), x.type(), 1);
  Value root = WholePower(x, exponent / 2);
  return exponent % 2 == 1 ? root * root * x : root * root;
}

// HTP's Pow gives garbage for a base of zero or minus zero, and where the result is far too small for fp16. So a small
// whole power becomes multiplications, and for any other power a Select supplies the result in those cases.
Value GuardPower(Value node) {
  constexpr double kMostFactors = 16;
  if (!ReadsFloats(node)) return {};
  Value base = node.input(0), exponent = node.input(1);
  const std::optional<double> number = ScalarOf(exponent);
  if (number && *number == std::round(*number) && std::abs(*number) <= kMostFactors) {
    return Reshape(WholePower(*number < 0 ? 1 / base : base, std::llabs(std::llround(*number))), node.shape());
  }
  if (number > 1 && *number != std::round(*number)) {
    // A negative base has no such power, so a Clip can raise small bases to one whose power is almost zero.
    return Pow(Clip(base, std::pow(kMinFp16, 1 / *number), kMaxFp16), exponent);
  }
  if (number > 0) {
    const double least = std::max(std::pow(kMinFp16 / 2, 1 / *number), kMinFp16);
    return LowerBound(base) < least ? Select(Less(Abs(base), least), 0, Pow(base, exponent)) : Value();
  }
  Value is_zero = LowerBound(base) < kMinFp16 ? Equal(base, 0) : Value();
  if (is_zero) base = Select(is_zero, 1, base);
  // The result vanishes if its logarithm is low enough. Both sides are divided by 32, so that fp16 cannot overflow.
  Value vanishes = Less(Log(Abs(base)) * 0x1p-5 * exponent, std::log(kMinFp16 / 2) * 0x1p-5);
  Value power = Select(vanishes, 0, Pow(base, exponent));
  if (!is_zero) return power;
  return Select(is_zero, Select(Less(exponent, 0), kMaxFp16, Cast(Equal(exponent, 0), base.dtype())), power);
}

// In (x + constant vector) * scalar, HTP's compiler merges the Mul into the Add and forgets to scale the vector. It
// leaves a Sub alone, so the negated vector is subtracted.
Value SubtractBeforeScaling(Value node) {
  for (int side = 0; side < 2 && ReadsFloats(node); ++side) {
    Value sum = node.input(side), factor = node.input(1 - side);
    if (!sum.is(kAdd) || !ScalarOf(factor)) continue;
    for (int place = 0; place < 2; ++place) {
      Value term = sum.input(place);
      if (term.is_constant() && term.count() > 1 && term.count() == std::ranges::max(term.shape())) {
        return (sum.input(1 - place) - (-term)) * factor;
      }
    }
  }
  return {};
}

// HTP's compiler merges two Adds of constants, and misplaces their values if the second one enlarges the tensor.
// It does not merge a Sub.
Value SubtractToEnlarge(Value node) {
  for (int side = 0; side < 2 && ReadsFloats(node); ++side) {
    Value x = node.input(side), term = node.input(1 - side), source = x.is(kReshape) ? x.input(0) : x;
    if (term.is_constant() && x.count() < node.count() && source.is(kAdd)) return x - (-term);
  }
  return {};
}

// HTP's compiler folds a constant factor into the weights of the layer before it, even if that takes them out of fp16's
// range. Where it would, the factor is repeated for each row, which the compiler cannot fold. A single row gets a
// Fence, which costs more.
Value FenceBeforeFactor(Value node) {
  for (int side = 0; side < (node.is(kMul) ? 2 : 1) && ReadsFloats(node); ++side) {
    Value layer = node.input(side), factor = node.input(1 - side);
    const bool is_layer = layer.is(kMatMul) || layer.is(kConv) || layer.is(kTransposeConv);
    if (!is_layer || !layer.input(1).is_constant() || !factor.is_constant()) continue;
    if (factor.count() != 1 && factor.count() != layer.dim(-1)) continue;
    std::vector<double> factors = ReadDoubles(factor);
    for (double& number : factors) number = node.is(kMul) ? number : 1 / number;
    if (ScalesWithinFp16Range(layer.input(1), layer.attrs().Int(AttrKey::kTransposeB) ? -2 : -1, factors)) continue;
    if (layer.dim(-2) > 1)
      return Binary(node.op(), layer,
                    BroadcastTo(Reshape(factor, {factor.count()}), Part(layer.shape(), layer.rank() - 2)));
    return Binary(node.op(), Fence(layer), factor);
  }
  return {};
}

// If `node` is a Relu, a Clip, or a Min or a Max with a scalar, returns the operand that it clamps and sets `bounds`.
// Otherwise returns null.
Value ClampOf(Value node, Interval& bounds) {
  bounds = {node.is(kRelu) ? 0 : -INFINITY, INFINITY};
  if (TouchesQuant(node)) return {};
  if (node.is(kClip)) bounds = {node.attrs().Real(AttrKey::kMinValue), node.attrs().Real(AttrKey::kMaxValue)};
  if (node.is(kClip) || node.is(kRelu)) return node.input(0);
  for (int side = 0; side < 2 && (node.is(kMin) || node.is(kMax)); ++side) {
    const std::optional<double> number = ScalarOf(node.input(side));
    if (!number) continue;
    (node.is(kMax) ? bounds.low : bounds.high) = *number;
    return node.input(1 - side);
  }
  return {};
}

// HTP's compiler merges a chain of clamps into one, which fails to run if their bounds cross. The result of such a
// chain is a constant, so that replaces it.
Value FoldCrossedClamps(Value node) {
  constexpr int kLongestChain = 8;
  Interval whole{-INFINITY, INFINITY}, inner{};
  Value x = node;
  for (int i = 0; i < kLongestChain && (x = ClampOf(x, inner)); ++i) {
    whole = {std::clamp(inner.low, whole.low, whole.high), std::clamp(inner.high, whole.low, whole.high)};
    if (whole.low == whole.high) return Full(node.graph(), node.type(), whole.low);
  }
  return {};
}

// HTP's Div gives zero for a divisor above kInvertible. So a large divisor is divided by 16, and so is the quotient.
Value ShrinkDivisor(Value node) {
  Value divisor = node.input(1);
  if (!ReadsFloats(node) || Reach(divisor) < kInvertible) return {};
  Value unit = Select(Less(Abs(divisor), kInvertible / 2), Scalar(divisor, 1), 0x1p-4);
  return node.input(0) / (divisor * unit) * unit;
}

// HTP's Cast from float to integer rounds to nearest, where ONNX truncates, so the operand is truncated first. Its Cast
// to bool looks at only some of the bits, so a comparison with zero replaces it.
Value ExactCast(Value node) {
  Value x = node.input(0);
  if (node.dtype() == DType::kBool) return NotEqual(x, 0);
  if (IsFloat(node.dtype()) || !ReadsFloats(node) || x.is(kFloor) || x.is(kCeil) || x.is(kRound)) return {};
  return Cast(Select(Less(x, 0), Ceil(x), Floor(x)), node.dtype());
}

// HTP's float ArgMin can be wrong over two channels. Its ArgMax is right, so that ranks the negated values.
Value LeastAsLargest(Value node) { return ReadsFloats(node) ? Make(kArgMax, {-node.input(0)}, node.attrs()) : Value(); }

}  // namespace

Rewrite OpenLargestBounds() {
  return {"open_largest_bounds", {kClip}, [](Value clip) -> Value {
            const double low = clip.attrs().Real(AttrKey::kMinValue), high = clip.attrs().Real(AttrKey::kMaxValue);
            const bool open_below = low <= Lowest(DType::kFloat32), open_above = high >= Highest(DType::kFloat32);
            if (TouchesQuant(clip) || (!open_below && !open_above)) return {};
            return Clip(clip.input(0), open_below ? -INFINITY : low, open_above ? INFINITY : high);
          }};
}

Rewrites FitHtpConstants() {
  return {{"fence_before_factor", {kMul, kDiv}, FenceBeforeFactor},
          {"split_factor", {kMul, kDiv}, SplitFactor},
          {"subtract_before_scaling", {kMul}, SubtractBeforeScaling},
          {"fold_crossed_clamps", {kMin, kMax, kClip, kRelu}, FoldCrossedClamps},
          {"subtract_to_enlarge", {kAdd}, SubtractToEnlarge},
          {"least_as_largest", {kArgMin}, LeastAsLargest},
          {"log_of_positive", {kLog}, LogOfPositive},
          {"test_for_overflow", {kEqual}, TestForOverflow},
          {"clamp_constants",
           {kAdd, kSub, kMul, kDiv, kMin, kMax, kClip, kSelect, kEqual, kNotEqual, kLess, kLessEqual, kGreater,
            kGreaterEqual, kConcat, kPad, kScatterNd, kScatterElements},
           ClampConstants},
          // HTP's Softplus and LogSoftmax are far off for operands beyond about 100, and LogSoftmax also for an axis of
          // size one. So both are decomposed.
          {"spell_out", {kSoftplus, kLogSoftmax}, [](Value node) {
             return ReadsFloats(node) ? Def(node.op()).expand(node) : Value();
           }}};
}

Rewrites GuardHtpNumbers() {
  return {{"clamp_operand", {kExp, kAtan}, ClampOperand},
          {"guard_power", {kPow}, GuardPower},
          {"shrink_divisor", {kDiv}, ShrinkDivisor},
          {"exact_cast", {kCast}, ExactCast}};
}

}  // namespace hb
