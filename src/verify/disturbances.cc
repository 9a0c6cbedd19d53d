#include "verify/disturbances.h"

#include "ir/fp16_range.h"
#include "ir/op_table.h"

namespace hb {
namespace {

using enum Op;

// The largest step of fp16, relative to the number.
constexpr double kFp16Step = 0x1p-10;

// From -1 to 1.
double Draw(std::minstd_rand& random) { return static_cast<double>(random()) * (2.0 / std::minstd_rand::max()) - 1; }

double NearestFp16(double value) {
  if (!std::isfinite(value) || std::abs(value) > kMaxFp16) return std::clamp(value, -kMaxFp16, kMaxFp16);
  const double step = std::max(std::ldexp(kFp16Step, std::ilogb(std::max(std::abs(value), kMinFp16))), kMinFp16);
  return std::nearbyint(value / step) * step;
}

bool Computes(Value node) {
  return !node->inputs.empty() && !Has(node.op(), kMovesValues) && !node.is(kConcat) && !node.is(kPad);
}

// The size of the tensor's usual values, which masks must not raise.
double UsualSize(const ValueRange& range) { return range.peak() < kFp16Limit ? range.mean : 0; }

bool RoundsToWhole(Value node) {
  const bool to_integer = node.is(kCast) && !IsFloat(node.dtype()) && node.dtype() != DType::kBool;
  return to_integer || node.is(kFloor) || node.is(kCeil) || node.is(kRound);
}

}  // namespace

bool HasTies(Value node) {
  if (node.quant()) return Computes(node);
  if (node->inputs.empty() || (!IsFloat(node.input(0).dtype()) && !node.input(0).quant())) return false;
  const bool ranks = node.is(kArgMax) || node.is(kArgMin) || node.is(kTopKIndices);
  const bool tests = node.dtype() == DType::kBool && !node.is(kIsNan);
  return ranks || tests || RoundsToWhole(node) || node.is(kSign) || node.is(kFmod);
}

StepHooks RandomRounding(const std::vector<ValueRange>& ranges, std::minstd_rand& random) {
  // HTP's tables for these functions are this far off, however small the result is.
  constexpr double kTableError = 2e-3;
  const auto wrote = [&](Value node, StepTensor& tensor) {
    if (!IsFloat(node.dtype()) || !(Computes(node) || node.is(kInput))) return;
    const bool is_table = node.is(kSigmoid) || node.is(kTanh) || node.is(kErf) || node.is(kGelu) ||
                          node.is(kHardSwish) || node.is(kSin) || node.is(kCos);
    const double floor = is_table ? kTableError : kFp16Step / 2 * UsualSize(ranges[node->id]);
    tensor = Changed(tensor, [&](std::span<double> values) {
      for (double& value : values) {
        // Whole numbers are exact, and many are flags or indices.
        if (value != std::trunc(value)) value += Draw(random) * (std::abs(value) * kFp16Step + floor);
      }
    });
  };
  // Rounding must not lead out of a function's domain.
  const auto read = [](Value node, size_t, StepTensor& tensor) {
    if (!node.is(kSqrt) && !node.is(kLog) && !node.is(kRsqrt)) return;
    tensor = Changed(tensor, [](std::span<double> values) {
      for (double& value : values) value = std::abs(value);
    });
  };
  return {read, wrote};
}

StepHooks RandomTies(const std::vector<ValueRange>& ranges, const std::vector<int>& depths, std::minstd_rand& random) {
  const auto read = [&](Value node, size_t operand, StepTensor& tensor) {
    Value x = node.input(operand);
    if (!IsFloat(x.dtype()) || x.is_constant() || !HasTies(node)) return;
    // Rounding errors add up as a random walk. A whole number that is off by a quarter or more is no tie, but lost.
    const double share = kFp16Step * std::sqrt(depths[x->id] + 1), usual = UsualSize(ranges[x->id]);
    const double most = RoundsToWhole(node) ? 0.25 : INFINITY;
    // HTP adds the zero point in fp16, which resolves only an eighth of a level there.
    const double least = node.is(kQuantize) && !node.quant()->per_axis() ? node.quant()->scale() / 4 : 0;
    tensor = Changed(tensor, [&](std::span<double> values) {
      for (double& value : values) {
        const bool is_exact = node.is(kQuantize) ? value == 0 : value == std::trunc(value);
        if (!is_exact) value += Draw(random) * std::clamp(share * (std::abs(value) + usual), least, most);
      }
    });
  };
  const auto wrote = [&](Value node, StepTensor& tensor) {
    // HTP's 16-bit operators are less exact in levels than its 8-bit ones.
    constexpr double kNarrowLevels = 1, kWideLevels = 12;
    if (!node.quant() || !Computes(node) || node.is(kQuantize)) return;
    const double levels = SizeOf(node.dtype()) == 1 ? kNarrowLevels : kWideLevels;
    const double lowest = Lowest(node.dtype()), highest = Highest(node.dtype());
    tensor = Changed(tensor, [&](std::span<double> values) {
      for (double& value : values) value = std::clamp(std::round(value + Draw(random) * levels), lowest, highest);
    });
  };
  return {read, wrote};
}

StepHooks RoundingToFp16(const std::vector<bool>& is_in_fp16) {
  const auto round = [&](Value node, StepTensor& tensor) {
    if (!is_in_fp16[node->id] || !IsFloat(tensor.type.dtype) || node.is(kQuantize) || node.is(kDequantize)) return;
    tensor = Changed(tensor, [](std::span<double> values) {
      for (double& value : values) value = NearestFp16(value);
    });
  };
  const auto read = [&is_in_fp16, round](Value node, size_t operand, StepTensor& tensor) {
    // A backend applies a factor that fp16 cannot hold in two steps.
    const bool is_factor = (node.is(kMul) || node.is(kDiv)) && node.input(operand).is_constant();
    if (!is_in_fp16[node.input(operand)->id] && !is_factor) round(node, tensor);
  };
  return {read, round};
}

}  // namespace hb
