// Workarounds for the convolutions, pools and matmuls that HTP mishandles.
#include "ir/expand.h"
#include "ir/fp16_range.h"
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
    if (live.size() != 1) break;
    if (x.is(kConcat))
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

// HTP's compiler folds a float image of one row into eight rows, and takes the padding of each from its neighbors
// alone. That is wrong if the padding is wider than an eighth of the row, so such an image is padded first.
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

// HTP gets a convolution with one output channel wrong if it reads or writes an image of one column. So it runs on the
// transposed image.
Value ColumnAsRow(Value node) {
  Value x = node.input(0);
  const bool is_column = node.dim(1) > 1 && (node.dim(2) == 1 || (x.dim(2) == 1 && x.dim(1) > 1));
  if (!is_column || node.dim(3) > 1 || !IsFloatOrQuantized(node) || IsPointwise(node)) return {};
  Values inputs = node->inputs;
  inputs[0] = Transpose(x, {0, 2, 1, 3});
  inputs[1] = Transpose(inputs[1], {1, 0, 2, 3});
  Attrs attrs = node.attrs();
  for (Attr& attr : attrs.items)
    std::rotate(attr.list.begin(), attr.list.begin() + attr.list.size() / 2, attr.list.end());
  return Transpose(CloneWith(node, std::move(inputs), std::move(attrs)), {0, 2, 1, 3});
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

bool IsByChannel(Value conv) { return conv.input(1).dim(2) == 1 && conv.attrs().Int(kGroup) > 1; }

Ints WindowOf(Value node) {
  return node.is(kConv) ? Part(node.input(1).shape(), 0, 2) : node.attrs().List(kFilterSize);
}

// On HTP, a window of one pixel with a longer stride crashes a pool, and gives garbage in a depthwise convolution. So a
// Slice drops the skipped pixels first.
Value SkipPixelsFirst(Value node) {
  const Ints& stride = node.attrs().List(kStride);
  if (node.is(kConv) && (!IsByChannel(node) || WindowOf(node) != Ints{1, 1})) return {};
  for (int i = 0; i < 2; ++i) {
    if (WindowOf(node)[i] > 1 || stride[i] == 1) continue;
    if (Part(node.attrs().List(kPadAmount), 2 * i, 2 * i + 2) != Ints{0, 0}) continue;
    Values inputs = node->inputs;
    inputs[0] = Slice(inputs[0], i + 1, 0, inputs[0].dim(i + 1), stride[i]);
    return CloneWith(node, std::move(inputs), node.attrs().With({kStride, With(stride, i, 1)}));
  }
  return {};
}

// Whether HTP gets a depthwise convolution or a MaxPool wrong at this size of window and this stride, along one axis.
bool IsFaultyWindow(Value node, int64_t size, int64_t stride) {
  if (node.is(kMaxPool)) return IsFloat(node.dtype()) && stride == 2 && (size % 8 == 7 || size % 8 == 0);
  if (IsFloat(node.dtype())) return (stride == 2 && size == 9) || (stride > 3 && size > 1 && size < stride);
  return node.quant() && SizeOf(node.dtype()) == 1 && stride == 2 && (size == 2 || (size >= 8 && size <= 16));
}

// A layer with a faulty window runs at stride 1, and a Slice then picks the pixels that its stride would have.
Value StrideAfterwards(Value node) {
  if (node.is(kConv) && !IsByChannel(node)) return {};
  const Ints window = WindowOf(node), &stride = node.attrs().List(kStride);
  if (!IsFaultyWindow(node, window[0], stride[0]) && !IsFaultyWindow(node, window[1], stride[1])) return {};
  Value y = CloneWith(node, node->inputs, node.attrs().With({kStride, Ints{1, 1}}));
  return Slice(y, {0, y.dim(0), 1, 0, y.dim(1), stride[0], 0, y.dim(2), stride[1], 0, y.dim(3), 1});
}

// HTP gets a 1x1 depthwise convolution wrong for many 16-bit quantizations, so it runs in float.
Value ScaleInFloat(Value node) {
  Value x = node.input(0);
  const bool only_scales = node.input(1).count() == x.dim(3) && node.dim(3) == x.dim(3);
  return only_scales && x.quant() && SizeOf(x.dtype()) == 2 ? InFloat(node) : Value();
}

// The means over the windows of an AvgPool, with padding counted, as a depthwise convolution.
Value WindowMeans(Value x, const Ints& window, const Ints& stride, const Ints& pads) {
  constexpr int64_t kMaxTaps = 1024;
  if (Product(window) > kMaxTaps && window[0] > 1 && window[1] > 1) {
    x = WindowMeans(x, {window[0], 1}, {stride[0], 1}, {pads[0], pads[1], 0, 0});
    return WindowMeans(x, {1, window[1]}, {1, stride[1]}, {0, 0, pads[2], pads[3]});
  }
  Value filter = Full(x.graph(), {x.dtype(), {window[0], window[1], 1, x.dim(3)}}, 1.0 / Product(window));
  return Make(kConv, {x, filter},
              PointwiseAttrs().With({kStride, stride}).With({kPadAmount, pads}).With({kGroup, x.dim(3)}));
}

// HTP's float AvgPool is wrong at many sizes of image if it is padded, if its stride is one, or if its window is one
// wider than a multiple of 8. A depthwise convolution is right, and is cheaper for the usual 3x3 window.
Value AverageByConv(Value node) {
  Value x = node.input(0);
  const Attrs& attrs = node.attrs();
  const Ints &window = attrs.List(kFilterSize), &stride = attrs.List(kStride), &pads = attrs.List(kPadAmount);
  const bool is_padded = pads != Ints(4, 0);
  const bool is_faulty = window[1] < x.dim(2) && (stride[1] == 1 || (window[1] > 1 && window[1] % 8 == 1));
  if (TouchesQuant(node) || !(is_padded || is_faulty)) return {};
  Value means = WindowMeans(x, window, stride, pads);
  if (!is_padded || attrs.Int(kCountPad)) return means;
  Value ones = Full(x.graph(), {x.dtype(), {1, x.dim(1), x.dim(2), 1}}, 1);
  return means * (1 / Max(CloneWith(node, {ones}, attrs.With({kCountPad, true})), kMinNormalFp16));
}

// HTP's AvgPool gives garbage or crashes with most padding. So the image is padded first, or, if the padding must not
// count in the mean, the pool runs in float, where AverageByConv replaces it.
Value PadBeforeAveragePool(Value node) {
  const Attrs& attrs = node.attrs();
  const bool is_padded = attrs.List(kPadAmount) != Ints(4, 0);
  const bool is_usual = attrs.List(kPadAmount) == Ints(4, 1) && attrs.List(kFilterSize) == Ints{3, 3} &&
                        attrs.List(kStride) == Ints{1, 1} && std::min(node.dim(1), node.dim(2)) >= 3;
  if ((!is_padded || is_usual) && PaddingBefore(node) == 0) return {};
  return !is_padded || attrs.Int(kCountPad) ? PadFirst(node) : InFloat(node);
}

// HTP needs the bias of a quantized layer as int32, with the input's scale times the weights' scale for its scale.
Value QuantizeBias(Value node) {
  Value x = node.input(0), filter = node.input(1), bias = node.input(2);
  if (!bias.is_constant() || !x.quant() || !filter.quant()) return {};
  auto quant = std::make_shared<Quant>(*filter.quant());
  for (float& scale : quant->scales) scale *= x.quant()->scale();
  quant->zero_points.assign(quant->scales.size(), 0);
  quant->axis = quant->per_axis() ? 0 : -1;
  const Element wanted{DType::kInt32, quant};
  if (bias.type().element() == wanted) return {};
  // A channel whose weights are nearly zero has so fine a scale that its bias does not fit. The layer then runs in
  // float.
  const std::vector<double> values = ReadDoubles(bias.quant() ? Fold(Dequantize(bias)) : bias);
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::abs(values[i] / quant->scales[i % quant->scales.size()]) > 1.001 * INT32_MAX) return InFloat(node);
  }
  return CloneWith(node, {x, filter, Make(bias.quant() ? kConvert : kQuantize, {bias}, {}, wanted)});
}

// HTP's quantized MatMul gets its bias wrong, and with a bias it is rejected if the scales vary by column. So it runs
// as a 1x1 convolution, or in float if it cannot be one.
Value MatMulAsConv(Value node) {
  Value x = node.input(0), weights = node.input(1), bias = node.input(2);
  if (!bias || !bias.quant()) return {};
  if (weights.rank() > 2 || !node.quant()) return InFloat(node);
  if (node.attrs().Int(kTransposeA)) x = MoveAxis(x, -1, -2);
  if (node.attrs().Int(kTransposeB)) weights = Transpose(weights, {1, 0});
  x = Reshape(x, {1, Product(x.shape(), 0, x.rank() - 2), x.dim(-2), x.dim(-1)});
  return Reshape(
      Make(kConv, {x, Reshape(weights, PadRank(weights.shape(), 4)), bias}, PointwiseAttrs(), node.type().element()),
      node.shape());
}

// HTP's TransposeConv leaves stale memory in the border that only its output padding reaches, so it is decomposed.
Value TransposeConvBorder(Value node) {
  const Ints &extra = node.attrs().List(kOutputPadding), &crops = node.attrs().List(kPadAmount);
  if (extra[0] <= crops[1] && extra[1] <= crops[3]) return {};
  return TouchesQuant(node) ? InFloat(node) : expand::TransposeConv(node);
}

}  // namespace

Rewrites AvoidHtpLayerFaults() {
  return {{"copy_between_paddings", {kConv, kMaxPool, kAvgPool, kPad}, CopyBetweenPaddings},
          {"pad_before_conv", {kConv}, PadBeforeConv},
          {"pad_before_conv", {kConv}, PadBeforeRowConv},
          {"pad_before_conv", {kConv}, PadBeforeDilation},
          {"fence_before_mean", {kReduceMean}, FenceBeforeMean},
          {"pad_before_conv", {kConv}, PadBeforeWholeFilter},
          {"column_as_row", {kConv}, ColumnAsRow},
          {"average_by_conv", {kAvgPool}, AverageByConv},
          {"skip_pixels_first", {kMaxPool, kConv}, SkipPixelsFirst},
          {"stride_afterwards", {kMaxPool, kConv}, StrideAfterwards},
          {"scale_in_float", {kConv}, ScaleInFloat},
          {"pad_before_pool", {kMaxPool}, PadBeforeMaxPool},
          {"pad_before_pool", {kAvgPool}, PadBeforeAveragePool},
          {"quantize_bias", {kConv, kTransposeConv, kMatMul}, QuantizeBias},
          {"product_as_conv", {kMatMul}, MatMulAsConv},
          {"transpose_conv_border", {kTransposeConv}, TransposeConvBorder}};
}

}  // namespace hb
