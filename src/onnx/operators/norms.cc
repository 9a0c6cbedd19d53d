// The normalization operators.
#include <cmath>

#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"
#include "onnx/operators/quantization.h"

namespace hb::onnx {
namespace {

using enum AttrKey;

void CheckBatchNormalization(Import& op) {
  if (op.Flag("training_mode") || op.output_count() > 1)
    Refuse(RefusalKind::kTraining, "training mode is not supported");
}

// Batch normalization folds to x * gain + offset. If the mean is many deviations from zero, those two terms nearly
// cancel, and their rounding in fp16 swamps the result. This says whether that may happen.
bool MayBeFarFromZero(Value mean, Value deviation) {
  Value distance = Abs(mean) / deviation;
  return !distance.is_constant() || std::ranges::any_of(ReadDoubles(distance), [](double d) { return d > 8; });
}

Value BatchNormalization(Import& op) {
  op.Ignore("momentum");
  op.Ignore("spatial");  // The shapes of the parameters tell the same.
  Value x = op.Input(0);
  const DType wide = WorkingType(x);
  const auto parameter = [&](size_t i) { return Cast(Folded(op.Input(i)), wide); };
  const auto fitted = [&](Value v) {
    const int64_t ones = std::max(x.rank() - 1 - v.rank(), 0);
    return Reshape(Cast(v, x.dtype()), Join(v.shape(), Shape(ones, 1)));
  };
  Value mean = parameter(3), deviation = Sqrt(parameter(4) + op.Real("epsilon", 1e-5f));
  Value gain = parameter(1) / deviation, y = x;
  if (!x.is(Op::kDequantize) && MayBeFarFromZero(mean, deviation)) {
    // The mean is subtracted first. That is written as an addition, so that it folds into the bias of a preceding
    // layer.
    y = x + fitted(-mean);
    mean = mean - Cast(Cast(mean, x.dtype()), wide);
  }
  y = y * fitted(gain) + fitted(parameter(2) - mean * gain);
  RequireShape(y, x.shape());
  return y;
}

Value InstanceNormalization(Import& op) {
  Value x = op.Input(0);
  RequireRank(x, 3, kMaxRank);
  return AsImage(x, [&](Value image) {
    return Make(Op::kInstanceNorm, {image, op.Input(1), op.Input(2)}, {{kEpsilon, op.Real("epsilon", 1e-5f)}});
  });
}

// Gamma and beta have a value for each channel, or for each group.
Value NormalizeGroups(Value x, Value gamma, Value beta, int64_t groups, double epsilon) {
  RequireRank(x, 2, kMaxRank);
  Require(groups > 0 && x.dim(1) % groups == 0, "{} channels do not make {} groups", x.dim(1), groups);
  const auto by_channel = [&](Value v) {
    if (v.count() == groups) v = Tile(Reshape(v, {groups, 1}), {1, x.dim(1) / groups});
    return Reshape(Cast(v, x.dtype()), {x.dim(1)});
  };
  return AsImage(x, [&](Value image) {
    return Make(Op::kGroupNorm, {image, by_channel(gamma), by_channel(beta)}, {{kEpsilon, epsilon}, {kGroup, groups}});
  });
}

Value GroupNormalization(Import& op) {
  op.Ignore("stash_type");
  return NormalizeGroups(op.Input(0), op.Input(1), op.Input(2), op.Int("num_groups"), op.Real("epsilon", 1e-5f));
}

Value GroupNorm(Import& op) {
  const int channels = op.Flag("channels_last", true) ? -1 : 1;
  Value y = NormalizeGroups(MoveAxis(op.Input(0), channels, 1), op.Input(1), op.Input(2), op.Int("groups"),
                            op.Real("epsilon", 1e-5f));
  return MoveAxis(op.Flag("activation") ? Silu(y) : y, 1, channels);
}

// Returns the normalized `x` in gamma's type, then the mean and the inverse of the deviation if the node wants either.
Values WithStatistics(Import& op, Op norm, Value x, Value gamma, Value beta, int axis, double epsilon) {
  const DType dtype = gamma.dtype(), wide = dtype == DType::kFloat64 ? dtype : WorkingType(x);
  if (x.dtype() != dtype) {
    for (Value* operand : {&x, &gamma, &beta}) *operand = *operand ? Cast(*operand, wide) : Value();
  }
  Value y = Cast(Normalize(norm, x, gamma, beta, axis, epsilon), dtype);
  if (!op.Wants(1) && !op.Wants(2)) return {y, {}, {}};
  const Ints axes = Iota(axis, x.rank());
  x = Cast(x, wide);
  Value mean = Reduce(Op::kReduceMean, x, axes);
  if (norm == Op::kLayerNorm) x = x - mean;
  // The variance may overflow half floats where the deviation does not, so a large one is taken out of the root.
  Value deviation = Length(x, axes, Op::kReduceMean), unit = Clip(deviation, 1, 0x1p13), part = deviation / unit;
  Value inverse = Make(Op::kRsqrt, {part * part + epsilon / unit / unit}) / unit;
  const DType stash = op.OutputInfo(op.Wants(1) ? 1 : 2).dtype.value_or(DType::kFloat32);
  return {y, Cast(norm == Op::kLayerNorm ? mean : Full(op.graph(), mean.type(), 0), stash), Cast(inverse, stash)};
}

template <Op kNorm>
Values LayerNormalization(Import& op) {
  op.Ignore("stash_type");  // The primitives keep their statistics as wide as the backend can.
  Value x = op.Input(0);
  Values results = WithStatistics(op, kNorm, x, op.Input(1), op.Optional(2),
                                  NormalizeAxis(op.Int("axis", -1), x.rank()), op.Real("epsilon", 1e-5f));
  if (kNorm == Op::kRmsNorm) results.erase(results.begin() + 1);
  return results;
}

template <Op kNorm>
Values SkipLayerNormalization(Import& op) {
  constexpr bool kHasBeta = kNorm == Op::kLayerNorm;
  Value sum = Plus(op.Input(0), op.Optional(kHasBeta ? 4 : 3)) + op.Input(1);
  Values results = WithStatistics(op, kNorm, sum, op.Input(2), kHasBeta ? op.Optional(3) : Value(),
                                  NormalizeAxis(-1, sum.rank()), op.Real("epsilon", 1e-12f));
  results.push_back(sum);
  return results;
}

// Inputs 2 to 6 are the tables of words, positions and segments, then gamma and beta. `real` returns one as floats.
Values Embed(Import& op, Value positions, const std::function<Value(size_t input)>& real) {
  Value ids = op.Input(0);
  RequireRank(ids, 2);
  Value sum = Gather(real(2), ids, 0) + (positions ? LookUp(real(3), positions) : Slice(real(3), 0, 0, ids.dim(1)));
  if (op.HasInput(1)) sum = sum + Gather(real(4), op.Input(1), 0);
  Value lengths = op.HasInput(7) ? Reduce(Op::kReduceSum, Cast(Equal(op.Input(7), 1), DType::kInt32), {1}, false)
                                 : Full(op.graph(), {DType::kInt32, {ids.dim(0)}}, 0);
  return {Normalize(Op::kLayerNorm, sum, real(5), real(6), 2, op.Real("epsilon", 1e-12f)), lengths, sum};
}

Values EmbedLayerNormalization(Import& op) {
  op.Ignore("mask_index_type");  // It says only whether the second output is used.
  return Embed(op, op.Optional(8), [&](size_t i) { return op.Input(i); });
}

Values QuantizedEmbedLayerNormalization(Import& op) {
  return Embed(op, {}, [&](size_t i) {
    return DequantizeWith(op.RawInput(i), {op.Input(i + 6), op.Optional(i + 11)});
  });
}

Value LpNormalization(Import& op) {
  Value x = op.Input(0);
  const int64_t p = op.Int("p", 2);
  const Ints axis{op.Int("axis", -1)};
  if (p != 1 && p != 2) Refuse("p must be 1 or 2, not {}", p);
  constexpr int64_t kLongestRow = 16384;  // that the NPU's norm holds at once
  const bool fits = op.dialect() == Dialect::kQnnIntegers || x.dim(static_cast<int>(axis[0])) <= kLongestRow;
  if (p == 2 && PrefersWholeOperators(op) && fits && x.count() > 0 && x.dtype() != DType::kFloat64) {
    if (x.dim(static_cast<int>(axis[0])) == 1) return Sign(x);
    // The length of a row is its root mean square times the root of its size. The epsilon keeps a row of zeros finite.
    Value rows = MoveAxis(x, static_cast<int>(axis[0]), -1), gamma = Scalar(x, 1 / std::sqrt(rows.dim(-1)));
    return MoveAxis(Normalize(Op::kRmsNorm, rows, gamma, {}, x.rank() - 1, 1e-30), -1, static_cast<int>(axis[0]));
  }
  // The sum may overflow half floats. Any unit gives the same result.
  if (p == 1) x = x / Clip(Reduce(Op::kReduceMax, Abs(x), axis), 1, 0x1p13);
  Value norm = p == 1 ? Reduce(Op::kReduceSum, Abs(x), axis) : Length(x, axis);
  return x / Select(Equal(norm, 0), 1, norm);
}

Value MeanVarianceNormalization(Import& op) {
  const Ints axes = op.List("axes", Ints{0, 2, 3});
  Value x = op.Input(0) - Reduce(Op::kReduceMean, op.Input(0), axes);
  return x / (Length(x, axes, Op::kReduceMean) + op.Real("epsilon", 1e-9f));
}

// LRN averages squares over neighboring channels. The channels are made the rows of an image, so that an average pool
// slides over them.
Value Lrn(Import& op) {
  Value x = op.Input(0);
  RequireRank(x, 2, kMaxRank);
  const int64_t size = Size(op.Int("size"), 1, "size");
  const double alpha = op.Real("alpha", 1e-4f), beta = op.Real("beta", 0.75), bias = op.Real("bias", 1);
  if (x.count() == 0) return x;
  if (PrefersWholeOperators(op) && size % 2 == 1 && x.dtype() != DType::kFloat64) {
    const Attrs attrs{{kAlpha, alpha / size}, {kBeta, beta}, {kBias, bias}, {kRadius, size / 2}};
    return AsImage(x, [&](Value image) { return Make(Op::kLrn, {image}, attrs); });
  }
  Value small = Reshape(x * std::sqrt(std::abs(alpha)), {x.dim(0), x.dim(1), 1, Product(x.shape(), 2)});
  Value mean = Make(Op::kAvgPool, {small * small},
                    {{kFilterSize, Ints{size, 1}},
                     {kStride, Ints{1, 1}},
                     {kPadAmount, Ints{(size - 1) / 2, size / 2, 0, 0}},
                     {kCountPad, true}});
  return x * Pow(Reshape(alpha < 0 ? -mean : mean, x.shape()) + bias, -beta);
}

}  // namespace

Rows NormRows() {
  using enum Op;
  return {
      {"BatchNormalization", 7, BatchNormalization, {}, "not in training mode", CheckBatchNormalization},
      {"GroupNormalization", 18, GroupNormalization},
      {"InstanceNormalization", 6, InstanceNormalization},
      {"LRN", 1, Lrn},
      {"LayerNormalization", 1, LayerNormalization<kLayerNorm>},
      {"LpNormalization", 1, LpNormalization},
      {"MeanVarianceNormalization", 9, MeanVarianceNormalization},
      {"RMSNormalization", 23, LayerNormalization<kRmsNorm>},
      {"SimplifiedLayerNormalization", 1, LayerNormalization<kRmsNorm>},
      {"com.microsoft.EmbedLayerNormalization", 1, EmbedLayerNormalization},
      {"com.microsoft.GroupNorm", 1, GroupNorm},
      {"com.microsoft.QEmbedLayerNormalization", 1, QuantizedEmbedLayerNormalization},
      {"com.microsoft.SkipLayerNormalization", 1, SkipLayerNormalization<kLayerNorm>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 1, SkipLayerNormalization<kRmsNorm>},
  };
}

}  // namespace hb::onnx
