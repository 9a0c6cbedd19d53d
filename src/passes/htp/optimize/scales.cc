// Folds the scales and biases that the general rewrites leave: attention's scale, and those of quantized layers.
#include <cmath>

#include "ir/fp16_range.h"
#include "ir/ops.h"
#include "passes/htp/bounds.h"
#include "passes/htp/optimize/optimize.h"

namespace hb {
namespace {

using enum Op;

// The type in which the same levels stand for `factor` times as much. A float type is returned unchanged.
Element Times(const Element& element, double factor) {
  if (!element.quant) return element;
  auto quant = std::make_shared<Quant>(*element.quant);
  for (float& scale : quant->scales) scale = static_cast<float>(scale * factor);
  return {element.dtype, quant};
}

Value ScaledConstant(Value constant, double factor) {
  return constant.quant() ? Reinterpret(constant, {Times(constant.type(), factor), constant.shape()})
                          : constant * factor;
}

// factor * x at no cost at run time, by scaling the weights that `x` is computed from. Null if there are none that only
// `x` depends on.
Value Scaled(Value x, double factor, int depth = 12) {
  if (x.is_constant()) return ScaledConstant(x, factor);
  if (x->uses > 1 || depth == 0 || !IsFloatOrPerTensor(x)) return {};
  Values inputs = x->inputs;
  const auto scale = [&](size_t i) {
    const bool is_weight = inputs[i].is_constant() && !inputs[i].quant() && i < 2 && !x.is(kAdd) && !x.is(kSub);
    const int channels = i == 1 && x.attrs().Int(AttrKey::kTransposeB) ? -2 : -1;
    // The constant of a Mul has no channels, and its small elements matter as little after scaling as before. So its
    // range is checked as a whole.
    if (is_weight &&
        !ScalesWithinFp16Range(x.is(kMul) ? Reshape(inputs[i], {inputs[i].count(), 1}) : inputs[i], channels, {factor}))
      return false;
    Value scaled = Scaled(inputs[i], factor, depth - 1);
    if (scaled) inputs[i] = scaled;
    return !!scaled;
  };
  bool done = false;
  if (x.is(kReshape) || x.is(kTranspose) || x.is(kSlice) || x.is(kConvert)) done = scale(0);
  if (x.is(kAdd) || x.is(kSub)) done = scale(0) && scale(1);
  if (x.is(kMul)) done = scale(1) || scale(0);
  if (x.is(kMatMul) || x.is(kConv)) {
    done = (inputs[1].is_constant() ? scale(1) : scale(0) || scale(1)) && (inputs.size() == 2 || scale(2));
  }
  return done ? Make(x.op(), std::move(inputs), x.attrs(), Times(x.type(), factor)) : Value();
}

bool HaveSameRange(const Element& a, const Element& b) {
  if (!a.quant || !b.quant || a.dtype != b.dtype) return a == b;
  const double steps = Highest(a.dtype) - Lowest(a.dtype);
  return std::abs(a.quant->zero_point() - b.quant->zero_point()) <= 1 &&
         std::abs(a.quant->scale() / b.quant->scale() - 1) * steps <= 2;
}

Value FoldFactor(Value node) {
  for (int side = 0; side < (node.is(kMul) ? 2 : 1); ++side) {
    Value x = node.input(side), number = node.input(1 - side);
    if (!IsFloatOrPerTensor(node) || !number.is_constant() || number.count() != 1 || x.shape() != node.shape())
      continue;
    const double factor = std::pow(ScalarOf(number).value_or(0), node.is(kMul) ? 1 : -1);
    // The NPU rounds weights to fp16, whose range is short at both ends, so only a moderate factor is folded.
    if (!(factor >= 1.0 / 32 && factor <= 1) || !HaveSameRange(Times(x.type(), factor), node.type())) continue;
    Value y = Scaled(x, factor);
    if (y && y.type() == node.type()) return y;
    if (y && (y.is(kMatMul) || y.is(kConv))) return Make(y.op(), y->inputs, y.attrs(), node.type().element());
    // The factor fits in no weights. The queries have fewer elements than the scores, so it is cheaper to scale them.
    if (x.is(kMatMul) && x->uses == 1 && !x.input(2) && !TouchesQuant(x) && x.input(0).count() < x.count()) {
      return CloneWith(x, {x.input(0) * factor, x.input(1)});
    }
  }
  return {};
}

std::vector<double> DequantizedValuesOf(Value constant) {
  return ReadDoubles(constant.quant() ? Fold(Dequantize(constant)) : constant);
}

// A quantized `x` saturates at the ends of its range, and folding `node` into it would lose that. `node` adds `term` to
// `x` or multiplies by it. This says whether its own range cuts the same values off anyway, to within one level.
bool HidesSaturation(Value node, Value x, Value term) {
  const Interval inner = RangeOf(x.type()), outer = RangeOf(node.type());
  const double step = node.quant()->scale();
  return std::ranges::all_of(DequantizedValuesOf(term), [&](double number) {
    const auto moved = [&](double end) { return node.is(kMul) ? end * number : end + number; };
    const double a = moved(inner.low), b = moved(inner.high);
    return std::min(a, b) <= outer.low + step && std::max(a, b) >= outer.high - step;
  });
}

// A folded bias is quantized to int32, at the input's scale times the weights' scale. This says whether `bias` fits in
// that, at a scale no coarser than that of `sum`.
bool FitsAccumulator(Value bias, Value layer, Value sum) {
  const std::vector<float>& scales = layer.input(1).quant()->scales;
  const std::vector<double> values = ReadDoubles(bias);
  for (size_t i = 0; i < values.size(); ++i) {
    const double step = double{layer.input(0).quant()->scale()} * scales[i % scales.size()];
    if (!(std::abs(values[i]) < step * (1 << 30)) || step > sum.quant()->scale()) return false;
  }
  return true;
}

Value FoldQuantizedBias(Value add) {
  for (int side = 0; side < 2 && add.quant(); ++side) {
    Value layer = add.input(side), bias = add.input(1 - side);
    if (!(layer.is(kMatMul) || layer.is(kConv)) || layer->uses > 1 || layer.input(2) || layer.shape() != add.shape() ||
        !layer.input(1).is_constant() || !layer.quant()) {
      continue;
    }
    if (!bias.is_constant() || !bias.quant() || bias.rank() == 0 || bias.count() != add.dim(-1) ||
        bias.dim(-1) != add.dim(-1)) {
      continue;
    }
    Value reals = Reshape(Fold(Dequantize(bias)), {bias.count()});
    if (HidesSaturation(add, layer, bias) && FitsAccumulator(reals, layer, add)) {
      return Make(layer.op(), {layer.input(0), layer.input(1), reals}, layer.attrs(), add.type().element());
    }
  }
  return {};
}

// A quantized layer with a bias runs as a convolution, which is much cheaper, so one that has none gets a bias of
// zeros.
Value AddZeroBias(Value layer) {
  Value weights = layer.input(1);
  if (!layer.quant() || layer.input(2) || !layer.input(0).quant() || !weights.is_constant() || weights.rank() != 2 ||
      !weights.quant()) {
    return {};
  }
  return CloneWith(layer, {layer.input(0), weights, Full(layer.graph(), {DType::kFloat32, {layer.dim(-1)}}, 0)});
}

bool IsAll(Value constant, double number) {
  if (!constant.is_constant()) return false;
  return std::ranges::all_of(DequantizedValuesOf(constant),
                             [&](double value) { return std::abs(value - number) < 1e-6; });
}

// PyTorch exports a group norm with a gamma of ones and a beta of zeros, followed by a Mul and an Add for each channel.
// This folds those into a quantized norm.
Value FoldIntoGroupNorm(Value node) {
  for (int side = 0; side < 2 && node.quant(); ++side) {
    Value norm = node.input(side), term = node.input(1 - side);
    if (!norm.is(kGroupNorm) || norm->uses > 1 || !norm.quant() || !term.is_constant() || !IsFloatOrPerTensor(term) ||
        term.rank() == 0 || term.rank() > 4 || term.count() != norm.dim(3) || term.dim(-1) != norm.dim(3)) {
      continue;
    }
    if (!IsAll(norm.input(2), 0) || (node.is(kMul) && !IsAll(norm.input(1), 1))) continue;
    if (!HidesSaturation(node, norm, term)) continue;
    Values inputs = norm->inputs;
    inputs[node.is(kMul) ? 1 : 2] = Reshape(term, {term.count()});
    return Make(kGroupNorm, std::move(inputs), norm.attrs(), node.type().element());
  }
  return {};
}

// The model gives no range for the product in a batch norm, which therefore runs in floats. But a factor and an offset
// for each channel are one depthwise convolution.
Value ScaleByDepthwise(Value quantize) {
  Value clamp = quantize.input(0).is(kRelu) ? quantize.input(0) : Value();
  Value sum = clamp ? clamp.input(0) : quantize.input(0), product = sum.input(0);
  if (!sum.is(kAdd) || !product.is(kMul) || !product.input(0).is(kDequantize) || sum.rank() != 4) return {};
  Value x = product.input(0).input(0), factor = product.input(1), offset = sum.input(1);
  const int64_t channels = sum.dim(3);
  const auto is_by_channel = [&](Value c) { return c.is_constant() && c.count() == channels && c.dim(-1) == channels; };
  if (channels == 1 || !is_by_channel(factor) || !is_by_channel(offset) || x.shape() != sum.shape() ||
      !IsFloatOrPerTensor(x) || !IsFloatOrPerTensor(quantize) || x.dtype() != quantize.dtype() ||
      SizeOf(x.dtype()) > 2) {
    return {};
  }
  if (clamp && RangeOf(quantize.type()).low < 0) return {};
  Value bias = Reshape(offset, {channels}), y = ScaleChannels(x, ReadDoubles(factor), bias, quantize.type());
  return FitsAccumulator(bias, y, y) ? y : Value();
}

// `x` requantized to `element` directly after the layer or the bias that computes it, before any reshapes and
// transposes. Null if there is no such layer, or if it has other users.
Value ConvertedEarly(Value x, const Element& element, int depth = 6) {
  if (x->uses > 1 || depth == 0) return {};
  if (x.is(kMatMul) || x.is(kConv) || x.is(kAdd)) return Requantize(x, element);
  Value source =
      KeepsQuant(x, kReshape) || KeepsQuant(x, kTranspose) ? ConvertedEarly(x.input(0), element, depth - 1) : Value();
  return source ? CloneWith(x, {source}) : Value();
}

// The NPU multiplies two 16-bit tensors only if the second is centered on zero. This requantizes that operand once,
// after the layer that computes it, so that it need not be done in each head.
Value CenterAtSource(Value product) {
  constexpr int32_t kCenter = 32768;
  Value x = product.input(1);
  if (x.dtype() != DType::kUInt16 || !IsFloatOrPerTensor(x) || x.quant()->zero_point() == kCenter || x.is_constant() ||
      product.input(2)) {
    return {};
  }
  const double zero = x.quant()->zero_point(), reach = std::max(zero, UINT16_MAX - zero);
  x = ConvertedEarly(x, {x.dtype(), PerTensor(static_cast<float>(x.quant()->scale() * reach / INT16_MAX), kCenter)});
  return x ? CloneWith(product, {product.input(0), x}) : Value();
}

}  // namespace

Rewrite ZeroBiases() { return {"fold_quantised_bias", {kMatMul}, AddZeroBias}; }

Rewrites FoldScalesAndBiases() {
  return {{"fold_quantised_bias", {kAdd}, FoldQuantizedBias},
          {"fold_quantised_bias", {kMul, kAdd}, FoldIntoGroupNorm},
          {"scale_by_depthwise", {kQuantize}, ScaleByDepthwise},
          {"fold_attention_scale", {kMul, kDiv}, FoldFactor},
          {kCenterAtSource, {kMatMul}, CenterAtSource}};
}

}  // namespace hb
