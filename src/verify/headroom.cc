#include "verify/headroom.h"

#include "ir/fp16_range.h"
#include "ir/op_table.h"
#include "ir/work.h"

namespace hb {
namespace {

using enum Op;

// Inputs of up to this many times the compared size run without a new comparison. See coverage.cc.
constexpr double kGrowth = 2;
// A tensor that is within this factor of a bound gets a probe, whatever its operands are.
constexpr double kHeadroom = 16;

// Whether the result can be larger than every operand.
bool CanGrow(Value node) {
  constexpr Op kOps[] = {kAdd,    kSub,        kMul,       kDiv,        kPow,       kExp,
                         kRsqrt,  kPrelu,      kCast,      kDequantize, kReduceSum, kReduceProd,
                         kCumSum, kLogSoftmax, kLayerNorm, kRmsNorm,    kScatterNd, kScatterElements};
  if (node.is(kCast) && IsFloat(node.input(0).dtype())) return false;
  return TermsOf(node) > 0 || std::ranges::count(kOps, node.op()) > 0;
}

bool ScalesByConstant(Value node) {
  return (node.is(kMul) || node.is(kDiv)) &&
         (node.input(1).is_constant() || (node.is(kMul) && node.input(0).is_constant()));
}

class ProbeChooser {
 public:
  explicit ProbeChooser(const Comparison& comparison)
      : facts_(comparison.facts), ranges_(comparison.ranges), worst_(ranges_.size()) {}

  std::set<Probe> Run(const Sides& sides) {
    std::set<Probe> probes;
    for (Value output : facts_.order[0].graph().outputs) outputs_.insert(output->id);
    for (Value node : facts_.order) {
      worst_[node->id] = WorstCase(node);
      if (!sides.IsOnBackend(node) || !IsFloat(node.dtype())) continue;
      if (MayOverflow(node)) probes.insert({facts_.keys[node->id], Probe::kOverflow});
      if (const auto kind = DomainAtRisk(node)) probes.insert({facts_.keys[node->id], *kind});
    }
    return probes;
  }

 private:
  Interval Seen(Value value) const {
    const Interval& proved = facts_.intervals[value->id];
    const ValueRange& range = ranges_[value->id];
    if (value.quant() || facts_.is_mask[value->id]) return proved;
    if (value.is_constant()) return {range.low, range.high};
    // A range that has one sign may shrink towards zero as well as grow.
    const double low = range.low < 0 ? range.low * kGrowth : range.low / kGrowth;
    const double high = range.high > 0 ? range.high * kGrowth : range.high / kGrowth;
    return {std::max(low, proved.low), std::min(high, proved.high)};
  }

  // How large the result would be if its operands grew a little, and all terms of a sum had one sign.
  Interval WorstCase(Value node) const {
    if (node->inputs.empty() || node.quant()) return Seen(node);
    if (const int64_t terms = TermsOf(node); terms > 0) {
      const bool has_weights = IsFloat(node.input(1).dtype());
      const double reach = static_cast<double>(terms) * Magnitude(Seen(node.input(0))) *
                           (has_weights ? ranges_[node.input(1)->id].mean : 0);
      return {-reach, reach};
    }
    const bool hands_on = Has(node.op(), kMovesValues) || ScalesByConstant(node);
    std::vector<Interval> operands;
    for (Value input : node->inputs) operands.push_back(hands_on ? worst_[input->id] : Seen(input));
    const Interval worst = IntervalOf(node, operands);
    // A divisor is watched by a probe of its own.
    const bool is_quotient = node.is(kDiv) || node.is(kRsqrt) || node.is(kLog);
    return std::isinf(Magnitude(worst)) && (is_quotient || !CanGrow(node)) ? Seen(node) : worst;
  }

  bool MayOverflow(Value node) const {
    // An output is scanned on the host anyway.
    if (!CanGrow(node) || facts_.is_mask[node->id] || outputs_.contains(node->id)) return false;
    if (Magnitude(facts_.intervals[node->id]) < kFp16Limit) return false;
    return std::max(ranges_[node->id].peak() * kHeadroom, Magnitude(worst_[node->id])) >= kFp16Limit;
  }

  std::optional<Probe::Kind> DomainAtRisk(Value node) const {
    const bool is_root = node.is(kSqrt);
    if (!is_root && !node.is(kLog) && !node.is(kRsqrt) && !node.is(kDiv)) return std::nullopt;
    const Probe::Kind kind = is_root ? Probe::kNegative : Probe::kNearZero;
    const Value operand = WatchedBy(node, kind);
    const Interval& proved = facts_.intervals[operand->id];
    const ValueRange& range = ranges_[operand->id];
    if (operand.is_constant() || proved.low >= (is_root ? 0 : kMinFp16) || proved.high <= -kMinFp16)
      return std::nullopt;
    // If it is past the bound already and the outputs agree, the model makes no use of those elements.
    if (!is_root && range.least < kMinNormalFp16) return std::nullopt;
    const bool is_near = range.least * kHeadroom < range.peak() || range.least < kMinNormalFp16 * kHeadroom * kHeadroom;
    return is_near ? std::optional(kind) : std::nullopt;
  }

  const GraphFacts& facts_;
  const std::vector<ValueRange>& ranges_;
  std::vector<Interval> worst_;
  std::set<int> outputs_;
};

}  // namespace

bool IsOutOfRange(Value value, const ValueRange& range, const GraphFacts& facts, bool has_only_int32) {
  // The backend's value may round up to a guard's bound, so the CPU's counts from a little below it.
  constexpr double kLargest = kFp16Limit * 0.99;
  if (value.is_constant() || value.quant()) return false;
  if (!IsFloat(value.dtype())) return has_only_int32 && (range.low < INT32_MIN || range.high > INT32_MAX);
  if (facts.is_mask[value->id]) return range.has_nan || (value.is(kInput) && range.high > kLargest);
  return range.has_nan || range.peak() > kLargest;
}

std::set<Probe> NeededProbes(const Comparison& comparison, const Sides& sides) {
  return ProbeChooser(comparison).Run(sides);
}

}  // namespace hb
