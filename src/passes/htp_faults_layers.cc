// The convolutions, pools and products that HTP mishandles.
#include "ir/expand.h"
#include "ir/ops.h"
#include "passes/htp_faults.h"

namespace hb {
namespace {

using enum Op;
using enum Key;

// The compiler would fold a Pad back into the layer, so the zeros are joined on.
Value Surround(Value image, const Ints& pads) {
  for (int axis = 1; axis < 3; ++axis) {
    const auto zeros = [&](int64_t size) {
      return Full(image.graph(), {image.type().element(), With(image.shape(), axis, size)},
                  image.quant() ? image.quant()->zero_point() : 0);
    };
    image = Concat({zeros(pads[2 * axis - 2]), image, zeros(pads[2 * axis - 1])}, axis);
  }
  return image;
}

Value PadFirst(Value node) {
  Values inputs = node->inputs;
  inputs[0] = Surround(inputs[0], node.attrs().List(kPadAmount));
  return Remake(node, std::move(inputs), node.attrs().With({kPadAmount, Ints(4, 0)}));
}

// Padding as wide as the filter shifts the image.
Value PadBeforeConv(Value node) {
  for (int i = 0; i < 4; ++i) {
    if (node.attrs().List(kPadAmount)[i] >= node.input(1).dim(i / 2)) return PadFirst(node);
  }
  return {};
}

// Padding that is uneven or wider than one gives rubbish or a crash.
Value PadBeforePooling(Value node) {
  const Ints& pads = node.attrs().List(kPadAmount);
  if (pads == Ints(4, 0) || (pads == Ints(4, 1) && node.attrs().List(kFilterSize) == Ints{3, 3})) return {};
  if (node.attrs().Int(kCountPad)) return PadFirst(node);
  if (TouchesQuant(node)) return InFloat(node);
  Value x = node.input(0), ones = Full(x.graph(), {x.dtype(), {1, x.dim(1), x.dim(2), 1}}, 1);
  return PadFirst(node) * (1 / Max(Remake(node, {ones}, node.attrs().With({kCountPad, true})), 0x1p-14));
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

// A MatMul passes validation with scales for each column of both weights and bias, and then cannot be added.
Value ProductAsConv(Value node) {
  Value x = node.input(0), weights = node.input(1), bias = node.input(2);
  if (!bias || !bias.quant() || !bias.quant()->per_axis()) return {};
  if (weights.rank() > 2 || !node.quant()) return InFloat(node);
  if (node.attrs().Int(kTransposeA)) x = MoveAxis(x, -1, -2);
  if (node.attrs().Int(kTransposeB)) weights = Transpose(weights, {1, 0});
  x = Reshape(x, {1, Product(x.shape(), 0, x.rank() - 2), x.dim(-2), x.dim(-1)});
  const Attrs pointwise{{kStride, Ints{1, 1}}, {kPadAmount, Ints(4, 0)}, {kDilation, Ints{1, 1}}, {kGroup, 1}};
  return Reshape(
      Make(kConv, {x, Reshape(weights, PadRank(weights.shape(), 4)), bias}, pointwise, node.type().element()),
      node.shape());
}

// The border that only padding reaches keeps stale memory.
Value TransposeConvBorder(Value node) {
  const bool has_border = node.attrs().List(kOutputPadding) != Ints{0, 0};
  return has_border && !TouchesQuant(node) ? expand::TransposeConv(node) : Value();
}

}  // namespace

Rewrites AvoidHtpLayerFaults() {
  // A product of rank 5 passes validation, and may not compile.
  Rewrite lower_products = LowerRank(4);
  lower_products.roots = {kMatMul};
  return {lower_products,
          {"pad_before_conv", {kConv}, PadBeforeConv},
          {"pad_before_pooling", {kAvgPool}, PadBeforePooling},
          {"quantize_bias", {kConv, kTransposeConv, kMatMul}, QuantizeBias},
          {"product_as_conv", {kMatMul}, ProductAsConv},
          {"transpose_conv_border", {kTransposeConv}, TransposeConvBorder}};
}

}  // namespace hb
