#include "passes/placement/intervals.h"

#include <cmath>

#include "ir/op_table.h"
#include "ir/range.h"

namespace hb {
namespace {

using enum Op;

constexpr Interval kAnyNumber{-INFINITY, INFINITY};

Interval OfType(const Element& element) {
  if (element.quant) return element.quant->per_axis() ? kAnyNumber : RangeOf(element);
  return IsFloat(element.dtype) ? kAnyNumber : Interval{Lowest(element.dtype), Highest(element.dtype)};
}

Interval Hull(const Interval& a, const Interval& b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Interval Times(const Interval& a, const Interval& b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

Interval Reciprocal(const Interval& x) {
  if (x.low >= 0) return {1 / x.high, 1 / std::abs(x.low)};
  return x.high < 0 ? Interval{1 / x.high, 1 / x.low} : kAnyNumber;
}

Interval Magnitudes(const Interval& x) { return {std::max({x.low, -x.high, 0.0}), Magnitude(x)}; }

// Of a function that never falls.
Interval Rising(const Interval& x, double (*function)(double)) { return {function(x.low), function(x.high)}; }

Interval OfElementwise(Value node, const Interval& a, const Interval& b) {
  const Interval positive{std::max(a.low, 0.0), std::max(a.high, 0.0)};
  switch (node.op()) {
    case kAbs:
      return Magnitudes(a);
    case kNeg:
      return {-a.high, -a.low};
    case kCeil:
    case kFloor:
    case kRound:
      return {std::floor(a.low), std::ceil(a.high)};
    case kExp:
      return Rising(a, std::exp);
    case kLog:
      return Rising(positive, std::log);
    case kSqrt:
      return Rising(positive, std::sqrt);
    case kRsqrt:
      return Reciprocal(Rising(positive, std::sqrt));
    case kSign:
    case kSin:
    case kCos:
    case kErf:
    case kTanh:
      return {-1, 1};
    case kAsin:
    case kAtan:
      return {-2, 2};
    case kSigmoid:
      return {0, 1};
    case kRelu:
      return positive;
    case kGelu:
    case kHardSwish:
      return {-1, positive.high};
    case kSoftplus:
      return {0, positive.high + 1};
    case kElu:
      return Hull(Times({-1, 1}, {0, node.attrs().Real(AttrKey::kAlpha)}), positive);
    case kClip: {
      const double low = node.attrs().Real(AttrKey::kMinValue), high = node.attrs().Real(AttrKey::kMaxValue);
      return {std::min(std::max(a.low, low), high), std::min(std::max(a.high, low), high)};
    }
    case kAdd:
      return {a.low + b.low, a.high + b.high};
    case kSub:
      if (node.input(1).is(kFloor) && node.input(1).input(0) == node.input(0)) return {0, 1};
      if (node.input(1).is(kReduceMax) && node.input(1).input(0) == node.input(0)) return {a.low - a.high, 0};
      return {a.low - b.high, a.high - b.low};
    case kMul:
      return node.input(0) == node.input(1) ? Times(Magnitudes(a), Magnitudes(a)) : Times(a, b);
    case kDiv:
      return IsFloat(node.dtype()) ? Times(a, Reciprocal(b)) : Rising(Times(a, Reciprocal(b)), std::trunc);
    case kFmod: {
      const double reach = Magnitude(b) - (IsFloat(node.dtype()) ? 0 : 1);
      return {a.low < 0 ? -reach : 0, a.high > 0 ? reach : 0};
    }
    case kPow:
      return b.low > 0 ? Interval{a.low < 0 ? -INFINITY : 0, std::pow(std::max(Magnitude(a), 1.0), b.high)}
                       : kAnyNumber;
    case kMin:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case kMax:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case kPrelu:
      return Hull(a, Times(a, b));
    case kCast:
      return IsFloat(node.dtype()) ? a : Rising(a, std::trunc);
    case kDequantize:
      return a;
    default:
      return kAnyNumber;
  }
}

Interval OfOperator(Value node, std::span<const Interval> operands) {
  const Interval& a = operands[0];
  const auto length = [&] { return static_cast<double>(node.input(0).dim(node.attrs().Int(AttrKey::kAxis))); };
  if (node.is(kSelect)) return Hull(operands[1], operands[2]);
  if (Has(node.op(), kElementwise)) return OfElementwise(node, a, operands.back());
  if (Has(node.op(), kMovesValues)) return a;
  switch (node.op()) {
    case kConcat: {
      Interval all = a;
      for (const Interval& part : operands) all = Hull(all, part);
      return all;
    }
    case kPad:
      return Hull(a, {node.attrs().Real(AttrKey::kPadValue), node.attrs().Real(AttrKey::kPadValue)});
    case kScatterElements:
    case kScatterNd:
      return node.attrs().Int(AttrKey::kReduction) == kReplace ? Hull(a, operands[2]) : kAnyNumber;
    case kReduceSum:
      return Times(a, {1, static_cast<double>(node.input(0).count()) / static_cast<double>(node.count())});
    case kCumSum:
      return Times(a, {0, length()});
    case kReduceMean:
    case kReduceMax:
    case kReduceMin:
    case kTopK:
    case kResizeBilinear:
      return a;
    case kAvgPool:
      return Hull(a, {0, 0});
    case kArgMax:
    case kArgMin:
      return {0, length() - 1};
    case kTopKIndices:
      return {0, static_cast<double>(node.input(0).dim(-1) - 1)};
    case kSoftmax:
      return {0, 1};
    case kLogSoftmax:
      return {a.low - a.high - std::log(length()), 0};
    case kLayerNorm:
    case kRmsNorm:
    case kInstanceNorm:
    case kGroupNorm: {
      // A normalized value is at most the root of the number of values that were normalized together.
      const bool is_row = node.is(kLayerNorm) || node.is(kRmsNorm);
      const double reach = std::sqrt(is_row ? node.input(1).count() : node.count()) * Magnitude(operands[1]) +
                           (operands.size() > 2 ? Magnitude(operands[2]) : 0);
      return {-reach, reach};
    }
    default:
      return kAnyNumber;
  }
}

Interval OfConstant(Value constant) {
  constexpr int64_t kMostRead = 1 << 16;
  if (constant.quant() || constant.count() > kMostRead) return OfType(constant.type());
  const ValueRange range = ScanRange(constant.dtype(), constant->constant->Read().data(), constant.count());
  return range.has_nan ? kAnyNumber : Interval{range.low, range.high};
}

}  // namespace

Interval IntervalOf(Value node, std::span<const Interval> operands) {
  const Interval type = OfType(node.type());
  if (operands.empty() || node.quant() || node.dtype() == DType::kBool) return type;
  // Integers that pass the ends of their type wrap, and then may be anything. NaN fails this test too.
  const Interval result = OfOperator(node, operands);
  return result.low >= type.low && result.high <= type.high ? result : type;
}

std::vector<Interval> ProveIntervals(const Values& order) {
  if (order.empty()) return {};
  std::vector<Interval> intervals(order[0].graph().size(), kAnyNumber);
  std::vector<bool> is_read(intervals.size());
  std::vector<Interval> operands;
  for (Value node : order) {
    const bool is_layer = node.is(kConv) || node.is(kTransposeConv) || node.is(kMatMul) || node.is(kBlockMatMul);
    operands.clear();
    for (Value input : node->inputs) {
      if (input.is_constant() && !is_layer && !is_read[input->id]) {
        intervals[input->id] = OfConstant(input);
        is_read[input->id] = true;
      }
      operands.push_back(intervals[input->id]);
    }
    intervals[node->id] = IntervalOf(node, operands);
  }
  return intervals;
}

}  // namespace hb
