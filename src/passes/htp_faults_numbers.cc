// HTP's half floats have no infinity, some of its functions hold over only a part of their range, and it sums
// integers as floats.
#include <cmath>

#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/htp_faults.h"

namespace hb {
namespace {

using enum Op;

constexpr double kLargest = 65504;
// The smallest normal number is the inverse of this one. Division multiplies by an inverse, and flushes a smaller one.
constexpr double kInvertible = 0x1p14;

bool ReadsFloats(Value node) { return IsFloat(node.input(0).dtype()) && !TouchesQuant(node); }

// Larger numbers turn into rubbish. Masks of -3.4e38 are the usual case.
Value ClampConstants(Value node) {
  Values inputs = node->inputs;
  for (Value& input : inputs) {
    if (!input.is_constant() || !IsFloat(input.dtype())) continue;
    const std::vector<double> values = ReadReals(input);
    if (std::any_of(values.begin(), values.end(), [](double value) { return std::abs(value) > kLargest; })) {
      input = Clip(input, -kLargest, kLargest);
    }
  }
  Attrs attrs = node.attrs();
  for (Attr& attr : attrs.items) attr.real = std::clamp(attr.real, -kLargest, kLargest);
  if (TouchesQuant(node) || !IsFloat(node.dtype())) attrs = node.attrs();
  return inputs == node->inputs && attrs == node.attrs() ? Value() : Remake(node, std::move(inputs), std::move(attrs));
}

// A factor that half floats cannot hold is applied as two. Beyond 2^24 it can only be a mask.
Value SplitFactor(Value node) {
  for (int side = node.is(kDiv); side < 2 && ReadsFloats(node); ++side) {
    const double number = ScalarOf(node.input(side)).value_or(1), factor = node.is(kDiv) ? 1 / number : number;
    const double size = std::abs(factor), root = std::sqrt(size);
    const bool large = size > kLargest && size <= 0x1p24, small = size < 1 / kInvertible && size >= 0x1p-28;
    if (!large && !small) continue;
    Value y = Reshape(node.input(1 - side) * root * std::copysign(root, factor), node.shape());
    return large ? Clip(y, -kLargest, kLargest) : y;
  }
  return {};
}

// Comparisons are false for whatever lies beyond the largest number, but arithmetic brings it back.
Value TestForOverflow(Value node) {
  for (int side = 0; side < 2 && ReadsFloats(node); ++side) {
    const double bound = ScalarOf(node.input(side)).value_or(0);
    if (!std::isinf(bound)) continue;
    return Reshape(GreaterEqual(node.input(1 - side) * std::copysign(0.5, bound), kLargest / 2), node.shape());
  }
  return {};
}

// Exp gives rubbish below about -90, and Atan beyond 32,768. Both are flat well before that.
Value ClampOperand(Value node) {
  if (!ReadsFloats(node)) return {};
  return Remake(node, {node.is(kExp) ? Clip(node.input(0), -20, 12) : Clip(node.input(0), -4096, 4096)});
}

// A bound on the size of the values.
double Reach(Value x, int depth = 4) {
  if (x.is_constant()) {
    const std::vector<double> values = ReadReals(x);
    return std::max(std::ranges::max(values), -std::ranges::min(values));
  }
  if (x.is(kSigmoid) || x.is(kTanh) || x.is(kSoftmax)) return 1;
  if (x.is(kSqrt)) return std::sqrt(2 * kLargest);
  const auto operand = [&](int i) { return depth > 0 && !TouchesQuant(x) ? Reach(x.input(i), depth - 1) : INFINITY; };
  if (x.is(kAdd) || x.is(kMax)) return operand(0) + operand(1);
  if (x.is(kClip)) return std::max(-x.attrs().Real(Key::kMinValue), x.attrs().Real(Key::kMaxValue));
  return Has(x.op(), kMovesValues) ? operand(0) : INFINITY;
}

Value ShrinkDivisor(Value node) {
  Value divisor = node.input(1);
  if (!ReadsFloats(node) || Reach(divisor) < kInvertible) return {};
  Value unit = Select(Less(Abs(divisor), kInvertible / 2), Scalar(divisor, 1), 0x1p-4);
  return node.input(0) / (divisor * unit) * unit;
}

// A cast rounds to the nearest integer, and to bool it looks at some of the bits.
Value ExactCast(Value node) {
  Value x = node.input(0);
  if (node.dtype() == DType::kBool) return NotEqual(x, 0);
  if (IsFloat(node.dtype()) || !ReadsFloats(node) || x.is(kFloor) || x.is(kCeil) || x.is(kRound)) return {};
  return Cast(Select(Less(x, 0), Ceil(x), Floor(x)), node.dtype());
}

bool HoldsFlags(Value x) {
  while (x.is(kCast) || Has(x.op(), kMovesValues)) x = x.input(0);
  return x.dtype() == DType::kBool;
}

// Sums are exact up to 2^24, so the high and the low bits are summed apart.
Value SumInHalves(Value node) {
  Value x = node.input(0);
  if (x.dtype() != DType::kInt32 || TouchesQuant(node) || HoldsFlags(x)) return {};
  Value high = x / 1024;
  return Remake(node, {high}) * 1024 + Remake(node, {x - high * 1024});
}

}  // namespace

Rewrite OpenLargestBounds() {
  return {"open_largest_bounds", {kClip}, [](Value clip) -> Value {
            const double low = clip.attrs().Real(Key::kMinValue), high = clip.attrs().Real(Key::kMaxValue);
            const bool open_below = low <= Lowest(DType::kFloat32), open_above = high >= Highest(DType::kFloat32);
            if (TouchesQuant(clip) || (!open_below && !open_above)) return {};
            return Clip(clip.input(0), open_below ? -INFINITY : low, open_above ? INFINITY : high);
          }};
}

Rewrites FitHtpConstants() {
  return {{"split_factor", {kMul, kDiv}, SplitFactor},
          {"test_for_overflow", {kEqual}, TestForOverflow},
          {"clamp_constants",
           {kAdd, kSub, kMul, kDiv, kMin, kMax, kClip, kSelect, kEqual, kNotEqual, kLess, kLessEqual, kGreater,
            kGreaterEqual, kConcat, kPad, kScatterNd, kScatterElements},
           ClampConstants},
          // These two are far off for operands beyond about 100, and LogSoftmax also for an axis of size one.
          {"spell_out",
           {kSoftplus, kLogSoftmax},
           [](Value node) { return ReadsFloats(node) ? Def(node.op()).expand(node) : Value(); }},
          {"exact_integer_argument", {kArgMax}, [](Value node) {
             return node.input(0).dtype() == DType::kInt32 && !TouchesQuant(node) ? Respell(node) : Value();
           }}};
}

Rewrites GuardHtpNumbers() {
  return {{"clamp_operand", {kExp, kAtan}, ClampOperand},
          {"shrink_divisor", {kDiv}, ShrinkDivisor},
          {"exact_cast", {kCast}, ExactCast},
          {"sum_in_halves", {kReduceSum, kCumSum}, SumInHalves}};
}

}  // namespace hb
