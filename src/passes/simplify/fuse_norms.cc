// Fuses the norms that exporters decompose. A fused layer norm or RMS norm starts with a gamma of ones and a beta of
// zeros; the rules fold_scale and fold_bias then fold the model's own into it.
#include "ir/ops.h"
#include "passes/simplify/simplify.h"

namespace hb {
namespace {

Pattern MeanOverLastAxes(const Pattern& operand) {
  return Pattern({Op::kReduceMean, {operand}, [](Value mean) {
                    const Ints& axes = mean.attrs().List(AttrKey::kAxes);
                    return mean.attrs().Int(AttrKey::kKeepDims) &&
                           axes == Iota(mean.rank() - std::ssize(axes), mean.rank());
                  }});
}

Value Norm(Op op, Value x, Value mean, Value epsilon) {
  const Ints& axes = mean.attrs().List(AttrKey::kAxes);
  const TensorType row(x.dtype(), Part(x.shape(), x.rank() - axes.size()));
  return Make(op, {x, Full(x.graph(), row, 1), Full(x.graph(), row, 0)},
              {{AttrKey::kAxes, axes}, {AttrKey::kEpsilon, *ScalarOf(epsilon)}});
}

// PyTorch exports a group norm as a Reshape that makes each group one channel, followed by an InstanceNorm.
Value FuseGroups(Value norm) {
  const int64_t groups = norm.dim(3);
  Value rows = norm.input(0);
  if (KeepsQuant(rows, Op::kTranspose) && rows.attrs().List(AttrKey::kPerm) == kToChannelsLast) {
    rows = rows.input(0);
  } else if (groups > 1) {
    return {};
  }
  if (norm.dim(1) > 1 || !KeepsQuant(rows, Op::kReshape)) return {};
  Value x = rows.input(0);
  if (x.rank() < 3 || x.dim(0) != norm.dim(0) || x.dim(1) % groups != 0 || x.dim(1) == groups) return {};
  Ints group_of = Iota(0, x.dim(1));
  for (int64_t& channel : group_of) channel /= x.dim(1) / groups;
  Values inputs = norm->inputs;
  for (const int i : {1, 2}) {
    if (inputs[i].quant() && inputs[i].quant()->per_axis()) return {};
    inputs[i] = Gather(inputs[i], group_of, 0);
  }
  Value y = AsImage(x, [&](Value image) {
    return Make(Op::kGroupNorm, {image, inputs[1], inputs[2]}, norm.attrs().With({AttrKey::kGroup, groups}),
                norm.type().element());
  });
  return Transpose(Reshape(y, Permute(norm.shape(), kToChannelsFirst)), kToChannelsLast);
}

}  // namespace

Rewrites FuseNorms() {
  const Pattern x = Any([](Value value) { return IsFloat(value.dtype()); }), epsilon = AnyScalar();
  const Pattern mean = MeanOverLastAxes(x), centered = x - mean;
  const Pattern variance = MeanOverLastAxes(centered * centered), power = MeanOverLastAxes(x * x);
  const auto spellings = [&](const Pattern& numerator, const Pattern& squares) {
    return std::array{numerator / Is(Op::kSqrt, {squares + epsilon}), numerator * Is(Op::kRsqrt, {squares + epsilon})};
  };
  Rewrites rules{{"fuse_group_norm", {Op::kInstanceNorm}, FuseGroups}};
  for (const Pattern& pattern : spellings(centered, variance)) {
    rules.emplace_back("fuse_layer_norm", pattern, [=](const Match& m) {
      return m[mean].attrs() == m[variance].attrs() ? Norm(Op::kLayerNorm, m[x], m[mean], m[epsilon]) : Value();
    });
  }
  for (const Pattern& pattern : spellings(x, power)) {
    rules.emplace_back("fuse_rms_norm", pattern,
                       [=](const Match& m) { return Norm(Op::kRmsNorm, m[x], m[power], m[epsilon]); });
  }
  return rules;
}

}  // namespace hb
