// Puts data movement and broadcasts into the forms that are fastest on the NPU.
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/htp/optimize/optimize.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

// The NPU's own tensors have rank 4. It takes rank 5, but a transpose can then cost hundreds of times as much.
Rewrite ToRankFour() {
  Rewrite rule = LowerRank(4);
  rule.name = "lower_to_rank_4";
  rule.apply = [lower = std::move(rule.apply)](Value node) {
    const bool is_high = node.rank() > 4 || node.input(0).rank() > 4;
    return is_high && !node.is(kReshape) ? lower(node) : Value();
  };
  return rule;
}

// The compiler makes faster code for a float mean over an image when it is written as an AvgPool.
Value MeanByPooling(Value mean) {
  Value x = mean.input(0);
  if (x.rank() != 4 || mean.attrs().List(kAxes) != Ints{1, 2} || !IsFloat(x.dtype()) || mean.quant()) return {};
  const Ints window = Part(x.shape(), 1, 3);
  const Attrs attrs{{kFilterSize, window}, {kStride, window}, {kPadAmount, Ints(4, 0)}, {kCountPad, false}};
  return Reshape(Make(kAvgPool, {x}, attrs, mean.type().element()), mean.shape());
}

// A transpose of one pixel becomes a reshape, so the rule sink_transposes misses the gates of squeeze-and-excite
// blocks. This moves such reshapes past elementwise operators in the same way.
Value KeepChannelsLast(Value node) {
  if (node.rank() != 4 || node.dim(1) == 1 || node.dim(2) * node.dim(3) != 1 || !IsFloatOrPerTensor(node)) return {};
  const Shape pixel{node.dim(0), 1, 1, node.dim(1)};
  Values inputs = node->inputs;
  for (Value& input : inputs) {
    if (input.count() == 1) continue;
    if (!KeepsQuant(input, kReshape) || input.shape() != node.shape() || input.input(0).shape() != pixel) return {};
    input = input.input(0);
  }
  return Reshape(CloneWith(node, std::move(inputs)), node.shape());
}

// A detector's head takes a softmax over a few short rows for each anchor, and then transposes the anchors into the
// width. The NPU is faster on a wide image, so the softmax moves after that transpose.
Value WidenSoftmax(Value transpose) {
  constexpr int64_t kNarrow = 8;
  Value softmax = transpose.input(0);
  if (!KeepsQuant(transpose, kTranspose) || transpose.attrs().List(kPerm) != Ints{0, 2, 1, 3} ||
      !softmax.is(kSoftmax) || softmax->uses > 1 || softmax.attrs().Int(kAxis) != 3 || softmax.dim(2) >= kNarrow ||
      softmax.dim(1) < kNarrow) {
    return {};
  }
  Value x = softmax.input(0), image = KeepsQuant(x, kReshape) ? x.input(0) : x;
  if (image.rank() != 4 || image.dim(0) != x.dim(0) || image.dim(3) != x.dim(2) * x.dim(3)) {
    return CloneWith(softmax, {Transpose(x, {0, 2, 1, 3})});
  }
  // Cutting an image's channels into short rows costs more than a detour through the channel-first layout.
  Value planes = Reshape(Transpose(image, kToChannelsFirst), {x.dim(0), x.dim(2), x.dim(3), x.dim(1)});
  return CloneWith(softmax, {Transpose(planes, {0, 1, 3, 2})});
}

// On quantized tensors, an Add that broadcasts a row takes up to five times as long as one of equal shapes. Attention's
// mask is added in each head of each layer, so it pays to broadcast it once. `expanded` holds the ids of the masks done
// so far, whose counts of uses fall as their users are rewritten.
Value ExpandSharedMask(Value add, Ints& expanded) {
  constexpr int kManyUses = 4;
  constexpr int64_t kMaxElements = 1 << 18;
  if (!add.quant() || add.count() > kMaxElements) return {};
  for (int side = 0; side < 2; ++side) {
    Value mask = add.input(side), scores = add.input(1 - side);
    const bool is_shared = mask->uses >= kManyUses || Contains(expanded, mask->id);
    if (!is_shared || !IsFloatOrPerTensor(mask) || mask.count() == 1 || mask.count() == add.count() ||
        scores.shape() != add.shape())
      continue;
    if (!Contains(expanded, mask->id)) expanded.push_back(mask->id);
    return CloneWith(add, {scores, BroadcastTo(mask, add.shape())});
  }
  return {};
}

// A quantized Add that broadcasts is also slow for a bias that could not be folded into its layer. So the bias is
// repeated for each row, if that takes at most twice the bytes of the layer's weights.
Value ExpandBias(Value add) {
  for (int side = 0; side < 2 && add.quant(); ++side) {
    Value layer = add.input(side), bias = add.input(1 - side);
    if (!layer.is(kMatMul) || !layer.input(1).is_constant() || layer.shape() != add.shape()) continue;
    if (!bias.is_constant() || !IsFloatOrPerTensor(bias) || bias.count() == 1 || bias.count() == add.count()) continue;
    if (add.type().bytes() > 2 * layer.input(1).type().bytes()) continue;
    return CloneWith(add, {layer, BroadcastTo(bias, add.shape())});
  }
  return {};
}

}  // namespace

Rewrites EaseMovement() {
  return {ToRankFour(),
          {"mean_by_pooling", {kReduceMean}, MeanByPooling},
          {"keep_channels_last", OpsWith(kElementwise), KeepChannelsLast},
          {"expand_bias", {kAdd}, ExpandBias},
          {"widen_softmax", {kTranspose}, WidenSoftmax},
          {"expand_mask", {kAdd}, [expanded = Ints()](Value add) mutable { return ExpandSharedMask(add, expanded); }}};
}

}  // namespace hb
