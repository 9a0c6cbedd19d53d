// The padding, convolutions, pools and products that HTP mishandles.
#include "ir/expand.h"
#include "ir/ops.h"
#include "passes/htp_faults.h"
#include "passes/npu.h"

namespace hb {
namespace {

using enum Op;
using enum Key;

// How much constant padding the compiler may find before a layer. It looks through transposes, and takes constants
// that are joined on for padding too.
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

bool HoldsReals(Value x) { return IsFloat(x.dtype()) || x.quant(); }

Value Least(Value x) {
  return Tensor(x.graph(), {x.type().element(), {}}, {Lowest(IsFloat(x.dtype()) ? DType::kFloat16 : x.dtype())});
}

// It changes nothing, but the compiler cannot fold padding through it.
Value Fence(Value x) { return Max(x, Least(x)); }

// Repeating the border ignores a change of quantisation, and is wrong for integers and along the outer axes.
// Repeating the edge itself also fills some corners wrongly.
Value PadByRepeating(Value node) {
  Value x = node.input(0);
  if (x.type().element() != node.type().element()) {
    return Recode(Make(kPad, {x}, node.attrs()), node.type().element());
  }
  return node.attrs().Int(kScheme) == kPadEdge || !HoldsReals(x) || x.dim(-1) != node.dim(-1) || x.dim(0) != node.dim(0)
             ? expand::Pad(node)
             : Value();
}

// Padding the last axis only at its end can leave stale memory there, and the compiler undoes a Transpose, a Concat or
// a Slice round it. So a convolution adds an image's zeros. Other padding is put at the start, and gathered from there.
Value PadLastAxis(Value node) {
  if (node.attrs().Int(kScheme) != kPadConstant) return PadByRepeating(node);
  Ints pads = node.attrs().List(kPadAmount);
  const int64_t after = pads.back();
  if (pads.end()[-2] > 0 || after == 0) return {};
  if (Value x = node.input(0); x.rank() == 4 && IsReal(x) && IsReal(node) && node.attrs().Real(kPadValue) == 0 &&
                               node.dim(3) <= kMaxPickedChannels) {
    if (!IsPlain(node, kPad)) x = Recode(x, node.type().element());
    return Pad(PickChannels(x, Join(Iota(0, x.dim(3)), Ints(after, -1))), With(pads, 7, 0));
  }
  std::swap(pads.end()[-2], pads.back());
  Value padded = Make(kPad, node->inputs, node.attrs().With({kPadAmount, pads}), node.type().element());
  return Gather(padded, Join(Iota(after, node.dim(-1)), Ints(after, 0)), -1);
}

// The layer without padding, on an image that is already padded.
Value PadFirst(Value node) {
  Values inputs = node->inputs;
  const Ints pads = Join(Join({0, 0}, node.attrs().List(kPadAmount)), {0, 0});
  inputs[0] = Fence(Pad(inputs[0], pads, kPadConstant, node.is(kMaxPool) ? *ScalarOf(Least(inputs[0])) : 0));
  return Remake(node, std::move(inputs), node.attrs().With({kPadAmount, Ints(4, 0)}));
}

// Padding wider than the filter shifts the image.
Value PadBeforeConv(Value node) {
  for (int i = 0; i < 4 && HoldsReals(node); ++i) {
    const int64_t span = (node.input(1).dim(i / 2) - 1) * node.attrs().List(kDilation)[i / 2] + 1;
    if (node.attrs().List(kPadAmount)[i] + PaddingBefore(node) >= span) return PadFirst(node);
  }
  return {};
}

// Padding of more than half a window gives rubbish or a crash.
Value PadBeforeMaxPool(Value node) {
  for (int i = 0; i < 4 && HoldsReals(node); ++i) {
    const int64_t most = (node.attrs().List(kFilterSize)[i / 2] - 1 + i % 2) / 2;
    if (node.attrs().List(kPadAmount)[i] > most || PaddingBefore(node) > 0) return PadFirst(node);
  }
  return {};
}

// A window of one pixel with a longer stride crashes, so the pixels that it skips are dropped first.
Value SkipBeforePool(Value node) {
  const Ints& stride = node.attrs().List(kStride);
  for (int i = 0; i < 2; ++i) {
    if (node.attrs().List(kFilterSize)[i] > 1 || stride[i] == 1) continue;
    if (Part(node.attrs().List(kPadAmount), 2 * i, 2 * i + 2) != Ints{0, 0}) continue;
    Value x = Slice(node.input(0), i + 1, 0, node.input(0).dim(i + 1), stride[i]);
    return Remake(node, {x}, node.attrs().With({kStride, With(stride, i, 1)}));
  }
  return {};
}

// Most padding of an average gives rubbish or a crash.
Value PadBeforeAveragePool(Value node) {
  const Attrs& attrs = node.attrs();
  const bool is_padded = attrs.List(kPadAmount) != Ints(4, 0);
  const bool is_usual = attrs.List(kPadAmount) == Ints(4, 1) && attrs.List(kFilterSize) == Ints{3, 3} &&
                        attrs.List(kStride) == Ints{1, 1};
  if ((!is_padded || is_usual) && PaddingBefore(node) == 0) return {};
  if (!is_padded || attrs.Int(kCountPad)) return PadFirst(node);
  if (TouchesQuant(node)) return InFloat(node);
  Value x = node.input(0), ones = Full(x.graph(), {x.dtype(), {1, x.dim(1), x.dim(2), 1}}, 1);
  return PadFirst(node) * (1 / Max(Remake(node, {ones}, attrs.With({kCountPad, true})), 0x1p-14));
}

// The bias of a quantised layer must be int32, at the product of the other two scales.
Value QuantizeBias(Value node) {
  Value x = node.input(0), filter = node.input(1), bias = node.input(2);
  if (!bias.is_constant() || !x.quant() || !filter.quant()) return {};
  auto quant = std::make_shared<Quant>(*filter.quant());
  for (float& scale : quant->scales) scale *= x.quant()->scale();
  quant->zero_points.assign(quant->scales.size(), 0);
  quant->axis = quant->per_axis() ? 0 : -1;
  const Element wanted{DType::kInt32, quant};
  if (bias.type().element() == wanted) return {};
  // A channel whose weights are all but zero has so fine a scale that its bias does not fit.
  const std::vector<double> values = ReadReals(bias.quant() ? Fold(Dequantize(bias)) : bias);
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::abs(values[i] / quant->scales[i % quant->scales.size()]) > 1.001 * INT32_MAX) return InFloat(node);
  }
  return Remake(node, {x, filter, Make(bias.quant() ? kConvert : kQuantize, {bias}, {}, wanted)});
}

// A quantised MatMul gets its bias wrong, or cannot be added at all if the scales vary by column.
Value ProductAsConv(Value node) {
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

// The border that only padding reaches keeps stale memory.
Value TransposeConvBorder(Value node) {
  const Ints &extra = node.attrs().List(kOutputPadding), &crops = node.attrs().List(kPadAmount);
  if (extra[0] <= crops[1] && extra[1] <= crops[3]) return {};
  return TouchesQuant(node) ? InFloat(node) : expand::TransposeConv(node);
}

}  // namespace

Value PickChannels(Value x, const Ints& sources) {
  // With a stored weight of 1, 16-bit values would lose their low byte.
  const int64_t count = std::ssize(sources), one = x.quant() ? 64 : 1;
  Ints ones(x.dim(3) * count);
  for (int64_t i = 0; i < count; ++i) {
    if (sources[i] >= 0) ones[sources[i] * count + i] = one;
  }
  const TensorType type(x.quant() ? Element{DType::kInt8, PerTensor(1.0F / one, 0)} : Element{x.dtype()},
                        {1, 1, x.dim(3), count});
  Value filter = Relabel(IntTensor(x.graph(), type.shape, ones, type.dtype), type);
  return Make(kConv, {x, filter}, PointwiseAttrs(), x.type().element());
}

Rewrites AvoidHtpLayerFaults() {
  return {{"pad_last_axis", {kPad}, PadLastAxis},
          {"pad_before_conv", {kConv}, PadBeforeConv},
          {"skip_before_pool", {kMaxPool}, SkipBeforePool},
          {"pad_before_pool", {kMaxPool}, PadBeforeMaxPool},
          {"pad_before_pool", {kAvgPool}, PadBeforeAveragePool},
          {"quantize_bias", {kConv, kTransposeConv, kMatMul}, QuantizeBias},
          {"product_as_conv", {kMatMul}, ProductAsConv},
          {"transpose_conv_border", {kTransposeConv}, TransposeConvBorder}};
}

}  // namespace hb
