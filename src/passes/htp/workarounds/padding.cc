// Workarounds for the padding that HTP mishandles, in convolutions and pools and before them.
#include "ir/ops.h"
#include "passes/htp/workarounds/workarounds.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

// HTP's compiler merges constant padding into the layer after it. This is the most that it may find before `layer`. It
// looks through transposes, reshapes and conversions, and treats a Concat with constants as padding too.
int64_t PaddingBefore(Value layer) {
  Value x = layer.input(0);
  int64_t amount = 0;
  while (x.is(kTranspose) || x.is(kReshape) || x.is(kConvert) || x.is(kQuantize) || x.is(kCast) || x.is(kPad) ||
         x.is(kConcat)) {
    if (x.is(kPad) && x.attrs().Int(kScheme) == kPadConstant) {
      amount += *std::max_element(x.attrs().List(kPadAmount).begin(), x.attrs().List(kPadAmount).end());
    }
    Values live = x->inputs;
    EraseIf(live, [](Value input) { return input.is_constant(); });
    if (live.empty() || std::count(live.begin(), live.end(), live[0]) != std::ssize(live)) break;
    if (x.is(kConcat) && live.size() == 1)
      amount += x.dim(static_cast<int>(x.attrs().Int(kAxis))) - live[0].dim(static_cast<int>(x.attrs().Int(kAxis)));
    x = live[0];
  }
  return amount;
}

// When HTP pads an image that was just padded, it can overwrite the first border, even through a Fence. A convolution
// that copies the image keeps the two paddings apart.
Value CopyBetweenPaddings(Value node) {
  Value x = node.input(0);
  const Ints& pads = node.attrs().List(kPadAmount);
  if (pads == Ints(pads.size(), 0) || !IsFloatOrPerTensor(x) || x.rank() > 4 || x.dim(-1) > kMaxPickedChannels ||
      PaddingBefore(node) == 0) {
    return {};
  }
  Values inputs = node->inputs;
  inputs[0] = Reshape(PickChannels(Reshape(x, PadRank(x.shape(), 4)), Iota(0, x.dim(-1))), x.shape());
  return CloneWith(node, std::move(inputs));
}

// Moves the layer's own padding into a Pad before it, with a Fence so that the compiler does not merge it back.
Value PadFirst(Value node) {
  Values inputs = node->inputs;
  const Ints pads = Join(Join({0, 0}, node.attrs().List(kPadAmount)), {0, 0});
  inputs[0] = Fence(Pad(inputs[0], pads, kPadConstant, node.is(kMaxPool) ? *ScalarOf(Least(inputs[0])) : 0));
  return CloneWith(node, std::move(inputs), node.attrs().With({kPadAmount, Ints(4, 0)}));
}

// HTP's convolution shifts the image if the padding is at least as wide as the dilated filter. Where the stride is
// longer than the filter, it fails to run with padding of more than half the filter. So the image is padded first.
Value PadBeforeConv(Value node) {
  for (int i = 0; i < 4 && IsFloatOrQuantized(node); ++i) {
    const int64_t span = (node.input(1).dim(i / 2) - 1) * node.attrs().List(kDilation)[i / 2] + 1;
    const int64_t padding = node.attrs().List(kPadAmount)[i] + PaddingBefore(node);
    if (padding >= span || (node.attrs().List(kStride)[i / 2] > span && padding > span / 2)) return PadFirst(node);
  }
  return {};
}

// HTP's convolution is wrong on a float image of one row whose length 8 divides, if the padding is wider than an eighth
// of that length. So such an image is padded first.
Value PadBeforeRowConv(Value node) {
  constexpr int64_t kFolds = 8;
  const Ints& pads = node.attrs().List(kPadAmount);
  const int64_t width = node.input(0).dim(2);
  const bool is_folded =
      IsFloat(node.dtype()) && node.input(0).dim(1) == 1 && width % kFolds == 0 && node.dim(2) == width;
  return is_folded && std::max(pads[2], pads[3]) + PaddingBefore(node) > width / kFolds ? PadFirst(node) : Value();
}

// If a filter has the image's own size and gives one pixel, HTP's compiler treats the convolution as a matmul, which
// leaves the padding out. So the image is padded first.
Value PadBeforeWholeFilter(Value node) {
  const Ints& pads = node.attrs().List(kPadAmount);
  const bool is_whole =
      node.dim(1) * node.dim(2) == 1 && Part(node.input(1).shape(), 0, 2) == Part(node.input(0).shape(), 1, 3);
  return is_whole && IsFloatOrQuantized(node) && pads[0] + pads[2] > 0 ? PadFirst(node) : Value();
}

// HTP gets a padded float convolution wrong if it is dilated along an axis where the image has one pixel. So the image
// is padded first.
Value PadBeforeDilation(Value node) {
  if (!IsFloat(node.dtype())) return {};
  const Ints& pads = node.attrs().List(kPadAmount);
  for (int i = 0; i < 2; ++i) {
    const bool is_dilated = node.attrs().List(kDilation)[i] > 1 && node.input(1).dim(i) > 1;
    if (is_dilated && node.input(0).dim(i + 1) == 1 && pads[2 * i] + pads[2 * i + 1] > 0) return PadFirst(node);
  }
  return {};
}

// HTP's quantized mean leaves the padding before it out of its count. A Fence hides that padding from the compiler.
Value FenceBeforeMean(Value node) {
  return node.input(0).quant() && PaddingBefore(node) > 0 ? CloneWith(node, {Fence(node.input(0))}) : Value();
}

// HTP's MaxPool gives garbage or crashes with padding of more than half a window, so the image is padded first. A Pad
// that is already before the pool is fenced off too.
Value PadBeforeMaxPool(Value node) {
  for (int i = 0; i < 4 && IsFloatOrQuantized(node); ++i) {
    const int64_t most = (node.attrs().List(kFilterSize)[i / 2] - 1 + i % 2) / 2;
    if (node.attrs().List(kPadAmount)[i] > most || PaddingBefore(node) > 0) return PadFirst(node);
  }
  return {};
}

// HTP's quantized AvgPool gives garbage or crashes with most padding. So the image is padded first, or, if the padding
// must not count in the mean, the pool runs in float, where AverageByConv replaces it.
Value PadBeforeAveragePool(Value node) {
  const Attrs& attrs = node.attrs();
  const bool is_padded = attrs.List(kPadAmount) != Ints(4, 0);
  const bool is_usual = attrs.List(kPadAmount) == Ints(4, 1) && attrs.List(kFilterSize) == Ints{3, 3} &&
                        attrs.List(kStride) == Ints{1, 1} && std::min(node.dim(1), node.dim(2)) >= 3;
  if ((!is_padded || is_usual) && PaddingBefore(node) == 0) return {};
  return !is_padded || attrs.Int(kCountPad) ? PadFirst(node) : InFloat(node);
}

}  // namespace

Rewrites AvoidHtpPaddingFaults() {
  return {{"copy_between_paddings", {kConv, kMaxPool, kAvgPool, kPad}, CopyBetweenPaddings},
          {"pad_before_conv", {kConv}, PadBeforeConv},
          {"pad_before_conv", {kConv}, PadBeforeRowConv},
          {"pad_before_conv", {kConv}, PadBeforeWholeFilter},
          {"pad_before_conv", {kConv}, PadBeforeDilation},
          {"pad_before_pool", {kMaxPool}, PadBeforeMaxPool},
          {"pad_before_pool", {kAvgPool}, PadBeforeAveragePool},
          {"fence_before_mean", {kReduceMean}, FenceBeforeMean}};
}

}  // namespace hb
