// Folding scales, biases, padding and transposes into convolutions, matmuls and norms.
#include <cmath>

#include "ir/fp16_range.h"
#include "ir/ops.h"
#include "passes/simplify/simplify.h"

namespace hb {
namespace {

using enum Op;

bool IsAffine(Value node) {
  return (node.is(kConv) || node.is(kTransposeConv) || node.is(kMatMul) || node.is(kLayerNorm) || node.is(kRmsNorm) ||
          node.is(kInstanceNorm) || node.is(kGroupNorm) || node.is(kBlockMatMul)) &&
         node->uses == 1 && IsFloat(node.dtype()) && !TouchesQuant(node) &&
         node.attrs().List(AttrKey::kAxes).size() <= 1;
}

// `weight` as one value for each channel of `layer`, or null if it varies along another axis.
Value PerChannel(Value weight, Value layer) {
  if (!IsWeight(weight) || weight.rank() > layer.rank()) return {};
  if (weight.count() != 1 && (weight.dim(-1) != layer.dim(-1) || weight.count() != layer.dim(-1))) return {};
  return BroadcastTo(Reshape(weight, {weight.count()}), {layer.dim(-1)});
}

bool RoundsToFp16(Value layer, bool in_fp16) { return in_fp16 || layer.dtype() == DType::kFloat16; }

Value FoldBias(Value add, bool in_fp16) {
  for (int side = 0; side < 2 && !TouchesQuant(add); ++side) {
    Value layer = add.input(side);
    if (!IsAffine(layer) || !IsWeight(layer.input(1))) continue;
    Value bias = PerChannel(add.input(1 - side), layer);
    if (!bias) continue;
    Values inputs = layer->inputs;
    if (inputs.size() > (layer.is(kBlockMatMul) ? 4 : 2)) {
      if (!inputs.back().is_constant() || !bias.is_constant()) continue;
      inputs.back() = inputs.back() + bias;
    } else {
      inputs.push_back(bias);
    }
    if (RoundsToFp16(layer, in_fp16) && inputs.back().is_constant() && OverflowsFp16(inputs.back())) continue;
    return CloneWith(layer, std::move(inputs));
  }
  return {};
}

Value FoldScale(Value mul, bool in_fp16) {
  for (int side = 0; side < 2 && !TouchesQuant(mul); ++side) {
    Value layer = mul.input(side), factor = mul.input(1 - side);
    if (!IsAffine(layer) || layer.is(kBlockMatMul) || !factor.is_constant()) continue;
    Value scale = PerChannel(factor, layer);
    Values inputs = layer->inputs;
    if (!scale || !inputs[1].is_constant() || !inputs.back().is_constant()) continue;
    // A matrix or a filter that is already fp16 has no range to spare for a factor. A factor as large as those in
    // attention masks would overflow any weights.
    if (layer.dtype() == DType::kFloat16 && inputs[1].rank() > 1) continue;
    if (std::abs(ScalarOf(factor).value_or(1)) > 1024) continue;
    const bool is_turned = layer.attrs().Int(AttrKey::kTransposeB), is_half = RoundsToFp16(layer, in_fp16);
    if (is_half && !ScalesWithinFp16Range(inputs[1], is_turned ? -2 : -1, ReadDoubles(scale))) continue;
    inputs[1] = inputs[1] * (is_turned ? Unsqueeze(scale, 1) : scale);
    if (inputs.size() > 2) inputs[2] = inputs[2] * scale;
    if (is_half && inputs.size() > 2 && OverflowsFp16(inputs[2])) continue;
    return CloneWith(layer, std::move(inputs));
  }
  return {};
}

Value FoldPadding(Value conv) {
  Value pad = conv.input(0);
  if (KeepsQuant(pad, kTranspose) && KeepsQuant(pad.input(0), kPad) &&
      pad.input(0).attrs().Int(AttrKey::kScheme) == kPadConstant) {
    // The image was padded before its change of layout. Swap the two, so that the Pad is next to the convolution.
    Value earlier = pad.input(0);
    Ints amounts;
    for (int64_t axis : pad.attrs().List(AttrKey::kPerm))
      amounts = Join(amounts, Part(earlier.attrs().List(AttrKey::kPadAmount), 2 * axis, 2 * axis + 2));
    pad =
        CloneWith(earlier, {CloneWith(pad, {earlier.input(0)})}, earlier.attrs().With({AttrKey::kPadAmount, amounts}));
  }
  if (!KeepsQuant(pad, kPad) || pad.attrs().Int(AttrKey::kScheme) != kPadConstant ||
      pad.attrs().Real(AttrKey::kPadValue) != 0) {
    return {};
  }
  if (pad.dim(0) != pad.input(0).dim(0) || pad.dim(3) != pad.input(0).dim(3)) return {};
  Ints pads = conv.attrs().List(AttrKey::kPadAmount);
  for (int i = 0; i < 4; ++i) {
    pads[i] += pad.attrs().List(AttrKey::kPadAmount)[i + 2];
    if (pads[i] >= conv.input(1).dim(i / 2)) return {};
  }
  Values inputs = conv->inputs;
  inputs[0] = pad.input(0);
  return CloneWith(conv, std::move(inputs), conv.attrs().With({AttrKey::kPadAmount, pads}));
}

// Folds the transpose of a matmul's operand into the matmul's flag. What is left of the transpose keeps the last axis
// in place, so it moves whole rows.
Value UseTransposeFlags(Value product) {
  for (int side = 0; side < 2; ++side) {
    Value operand = product.input(side);
    if (!KeepsQuant(operand, kTranspose)) continue;
    Ints perm = operand.attrs().List(AttrKey::kPerm);
    if (perm.end()[-2] != operand.rank() - 1) continue;
    std::swap(perm.end()[-2], perm.back());
    const AttrKey flag = side == 0 ? AttrKey::kTransposeA : AttrKey::kTransposeB;
    Values inputs = product->inputs;
    inputs[side] = Transpose(operand.input(0), perm);
    return CloneWith(product, std::move(inputs), product.attrs().With({flag, !product.attrs().Int(flag)}));
  }
  return {};
}

}  // namespace

Rewrites FuseLinear(WeightPrecision precision) {
  const bool in_fp16 = precision == WeightPrecision::kFp16;
  return {{"fold_bias", {kAdd}, [in_fp16](Value add) { return FoldBias(add, in_fp16); }},
          {"fold_scale", {kMul}, [in_fp16](Value mul) { return FoldScale(mul, in_fp16); }},
          {"fold_padding", {kConv}, FoldPadding},
          {"transpose_flags", {kMatMul}, UseTransposeFlags}};
}

}  // namespace hb
