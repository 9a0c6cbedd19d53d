#include "backends/cpu/ops/float/cheaper_forms.h"

#include "backends/cpu/ops/float/layers.h"
#include "backends/cpu/ops/float/selectors.h"
#include "ir/ops.h"

namespace hb::cpu {
namespace {

// Whether `node` spreads out a convolution's channels in the order that keeps no pixel's channels together. A pixel
// shuffle does, and so does an expanded TransposeConv.
bool ScattersChannels(Value node) {
  if (!node.is(Op::kDepthToSpace) || node.attrs().Int(AttrKey::kMode) != kColumnRowDepth) return false;
  const Value conv = node.input(0);
  return conv.is(Op::kConv) && conv->uses == 1 && conv.attrs().Int(AttrKey::kGroup) == 1 && IsAllFloat(conv) &&
         conv.input(1).is_constant();
}

// Reorders the filters, so that whole pixels are moved. Along a sequence, nothing is left to move.
Value WithWholePixels(Value node) {
  Values inputs = node.input(0)->inputs;
  for (size_t i = 1; i < inputs.size(); ++i) {
    const Shape split{inputs[i].count() / inputs[i].dim(-1), node.dim(3), inputs[i].dim(-1) / node.dim(3)};
    inputs[i] = Reshape(Transpose(Reshape(inputs[i], split), {0, 2, 1}), inputs[i].shape());
  }
  return CloneWith(node, {CloneWith(node.input(0), std::move(inputs))},
                   node.attrs().With({AttrKey::kMode, int{kDepthColumnRow}}));
}

// Whether `node` is a convolution in many groups that are too small for a GEMM each, and that no kernel takes together.
// One with a channel multiplier is, and so is an expanded depthwise TransposeConv.
bool HasTinyGroups(Value node) {
  if (!node.is(Op::kConv) || !IsAllFloat(node) || IsWindowOp(node)) return false;
  const int64_t groups = node.attrs().Int(AttrKey::kGroup), inputs = node.input(1).dim(2);
  return groups >= 4 && inputs <= 4 && inputs * node.dim(3) / groups <= 16 &&
         node.input(1).count() > node.dim(3) * inputs;
}

// One depthwise convolution for each input of a group, which is first repeated for all the outputs of that group.
Value AsDepthwise(Value node) {
  const Value x = node.input(0), filter = node.input(1);
  const int64_t groups = node.attrs().Int(AttrKey::kGroup), inputs = filter.dim(2), outputs = node.dim(3) / groups;
  Value sum;
  for (int64_t i = 0; i < inputs; ++i) {
    const Value repeated = Tile(Unsqueeze(Slice(x, 3, i, x.dim(3), inputs), 4), {1, 1, 1, 1, outputs});
    Values operands{Reshape(repeated, With(x.shape(), 3, node.dim(3))), Slice(filter, 2, i, i + 1)};
    if (i == 0 && node.input(2)) operands.push_back(node.input(2));
    const Value part = Make(Op::kConv, std::move(operands), node.attrs().With({AttrKey::kGroup, node.dim(3)}));
    sum = sum ? sum + part : part;
  }
  return sum;
}

// Whether `node` is a MaxPool whose large windows overlap, as in YOLO's pyramid of pools.
bool SlidesLargeWindow(Value node) {
  if (!node.is(Op::kMaxPool) || !IsAllFloat(node)) return false;
  const Ints& size = node.attrs().List(AttrKey::kFilterSize);
  return size[0] >= 5 && size[1] >= 5 && node.attrs().List(AttrKey::kStride) == Ints{1, 1};
}

Value AxisByAxis(Value node) {
  const Ints &size = node.attrs().List(AttrKey::kFilterSize), &pads = node.attrs().List(AttrKey::kPadAmount);
  const auto pool = [&](Value x, const Ints& window, const Ints& padding) {
    return CloneWith(node, {x}, node.attrs().With({AttrKey::kFilterSize, window}).With({AttrKey::kPadAmount, padding}));
  };
  return pool(pool(node.input(0), {size[0], 1}, {pads[0], pads[1], 0, 0}), {1, size[1]}, {0, 0, pads[2], pads[3]});
}

}  // namespace

bool HasCheaperForm(Value node) { return ScattersChannels(node) || HasTinyGroups(node) || SlidesLargeWindow(node); }

Value CheaperFormOf(Value node) {
  return node.is(Op::kConv) ? AsDepthwise(node) : node.is(Op::kMaxPool) ? AxisByAxis(node) : WithWholePixels(node);
}

}  // namespace hb::cpu
