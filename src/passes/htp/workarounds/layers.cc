// Workarounds for the biases, quantized matmuls and transposed convolutions that HTP mishandles.
#include "ir/expand.h"
#include "ir/ops.h"
#include "passes/htp/workarounds/workarounds.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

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
// HTP's MatMul is wrong at some shapes if the axis that it sums over has size one. A broadcast Mul is the same.
Value OuterProduct(Value node) {
  Value a = node.input(0), b = node.input(1);
  const bool is_float = IsFloat(node.dtype()) && !TouchesQuant(node);
  const bool is_quantized = node.quant() && a.quant() && b.quant() && !b.is_constant() && !node.input(2);
  if (!(is_float || is_quantized) || a.dim(node.attrs().Int(kTransposeA) ? -2 : -1) != 1) return {};
  a = Reshape(a, Join(Part(a.shape(), 0, a.rank() - 2), {node.dim(-2), 1}));
  b = Reshape(b, Join(Part(b.shape(), 0, b.rank() - 2), {1, node.dim(-1)}));
  // Without the Fences, the compiler can move a quantized product up past a Reshape, and misjudge its broadcasting.
  if (is_quantized) return Make(kMul, {Fence(a), Fence(b)}, {}, node.type().element());
  return node.input(2) ? a * b + node.input(2) : a * b;
}

// HTP can skip a float MatMul of a batch of single rows, and give its operand instead. The rows of one matrix are safe.
Value StackSingleRows(Value node) {
  Value x = node.input(0);
  if (x.rank() < 3 || x.dim(-2) != 1 || x.count() == x.dim(-1) || node.input(1).rank() != 2 ||
      node.attrs().Int(kTransposeA) || TouchesQuant(node)) {
    return {};
  }
  Values inputs = node->inputs;
  inputs[0] = Reshape(x, {x.count() / x.dim(-1), x.dim(-1)});
  return Reshape(CloneWith(node, std::move(inputs)), node.shape());
}

// If a MatMul's operand is reshaped from an image, and its result to one of the same height or batch, HTP's compiler
// drops both reshapes, even if the first one changes the channels. A Fence hides the first.
Value FenceBetweenReshapes(Value node) {
  Value product = node.input(0);
  if (!product.is(kMatMul) || !product.input(0).is(kReshape) || !IsFloatOrQuantized(product)) return {};
  Value rows = product.input(0), image = rows.input(0);
  const auto keeps = [&](int axis) {
    return std::min(node.rank(), image.rank()) >= -axis && node.dim(axis) > 1 && node.dim(axis) == image.dim(axis);
  };
  if (!(keeps(-3) || keeps(-4)) || image.dim(-1) == rows.dim(-1)) return {};
  Values inputs = product->inputs;
  inputs[0] = Fence(rows);
  return CloneWith(node, {CloneWith(product, std::move(inputs))});
}

// HTP's TransposeConv leaves stale memory in the border that only its output padding reaches, so it is decomposed.
Value TransposeConvBorder(Value node) {
  const Ints &extra = node.attrs().List(kOutputPadding), &crops = node.attrs().List(kPadAmount);
  if (extra[0] <= crops[1] && extra[1] <= crops[3]) return {};
  return TouchesQuant(node) ? InFloat(node) : expand::TransposeConv(node);
}

// HTP gives garbage for a channel of a layer if the input's scale times the weights' is below 2^-24 of the result's, as
// it is for the dead channels of trained models. Such weights hardly reach the result, so they get a coarser scale.
Value CoarsenDeadChannels(Value node) {
  Value x = node.input(0), weights = node.input(1);
  if (!node.quant() || !x.quant() || !weights.quant() || !weights.is_constant()) return {};
  const float finest = node.quant()->scale() / x.quant()->scale() * 0x1p-24F;
  auto quant = std::make_shared<Quant>(*weights.quant());
  for (float& scale : quant->scales) scale = scale < finest ? 2 * finest : scale;
  if (*quant == *weights.quant()) return {};
  Values inputs = node->inputs;
  inputs[1] = Requantize(weights, {weights.dtype(), std::move(quant)});
  return CloneWith(node, std::move(inputs));
}

}  // namespace

Rewrites AvoidHtpLayerFaults() {
  return {{"coarsen_dead_channels", {kConv, kTransposeConv, kMatMul}, CoarsenDeadChannels},
          {"quantize_bias", {kConv, kTransposeConv, kMatMul}, QuantizeBias},
          {"outer_product", {kMatMul}, OuterProduct},
          {"stack_single_rows", {kMatMul}, StackSingleRows},
          {"fence_between_reshapes", {kReshape}, FenceBetweenReshapes},
          {"product_as_conv", {kMatMul}, MatMulAsConv},
          {"transpose_conv_border", {kTransposeConv}, TransposeConvBorder}};
}

}  // namespace hb
