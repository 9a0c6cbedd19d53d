// Workarounds for the sizes and strides of window that HTP gets wrong, in convolutions and pools.
#include "ir/fp16_range.h"
#include "ir/ops.h"
#include "passes/htp/workarounds/workarounds.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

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
  for (const AttrKey key : {kStride, kDilation, kPadAmount}) {
    const Ints& list = node.attrs().List(key);
    attrs = attrs.With({key, Join(Part(list, list.size() / 2), Part(list, 0, list.size() / 2))});
  }
  return Transpose(CloneWith(node, std::move(inputs), std::move(attrs)), {0, 2, 1, 3});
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

// HTP's float AvgPool is wrong at many sizes of image if it is padded. On more than 8 rows, it is also wrong if its
// stride is one, or if its window is one wider than a multiple of 8. A depthwise convolution is right, and is cheaper
// for the usual 3x3 window.
Value AverageByConv(Value node) {
  Value x = node.input(0);
  const Attrs& attrs = node.attrs();
  const Ints &window = attrs.List(kFilterSize), &stride = attrs.List(kStride), &pads = attrs.List(kPadAmount);
  const bool is_padded = pads != Ints(4, 0);
  const bool is_faulty =
      x.dim(1) > 8 && window[1] < x.dim(2) && (stride[1] == 1 || (window[1] > 1 && window[1] % 8 == 1));
  if (TouchesQuant(node) || !(is_padded || is_faulty)) return {};
  Value means = WindowMeans(x, window, stride, pads);
  if (!is_padded || attrs.Int(kCountPad)) return means;
  Value ones = Full(x.graph(), {x.dtype(), {1, x.dim(1), x.dim(2), 1}}, 1);
  return means * (1 / Max(CloneWith(node, {ones}, attrs.With({kCountPad, true})), kMinNormalFp16));
}

}  // namespace

Rewrites AvoidHtpWindowFaults() {
  return {{"column_as_row", {kConv}, ColumnAsRow},
          {"average_by_conv", {kAvgPool}, AverageByConv},
          {"skip_pixels_first", {kMaxPool, kConv}, SkipPixelsFirst},
          {"stride_afterwards", {kMaxPool, kConv}, StrideAfterwards},
          {"scale_in_float", {kConv}, ScaleInFloat}};
}

}  // namespace hb
