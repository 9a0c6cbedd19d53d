// Scales and biases that the general rewrites leave: attention's, and those of quantised layers.
#include <cmath>

#include "ir/ops.h"
#include "passes/half_range.h"
#include "passes/npu.h"

namespace hb {
namespace {

using enum Op;

// The same stored values mean `factor` times as much.
Element Times(const Element& element, double factor) {
  if (!element.quant) return element;
  auto quant = std::make_shared<Quant>(*element.quant);
  for (float& scale : quant->scales) scale = static_cast<float>(scale * factor);
  return {element.dtype, quant};
}

Value ScaledConstant(Value constant, double factor) {
  return constant.quant() ? Relabel(constant, {Times(constant.type(), factor), constant.shape()}) : constant * factor;
}

// factor * x at no cost, by a change to the weights behind it. Null if there are none that serve x alone.
Value Scaled(Value x, double factor, int depth = 12) {
  if (x.is_constant()) return ScaledConstant(x, factor);
  if (x->uses > 1 || depth == 0 || !IsReal(x)) return {};
  Values inputs = x->inputs;
  const auto scale = [&](size_t i) {
    const bool is_weight = inputs[i].is_constant() && !inputs[i].quant() && i < 2 && !x.is(kAdd) && !x.is(kSub);
    const int channels = i == 1 && x.attrs().Int(Key::kTransposeB) ? -2 : -1;
    // A table that multiplies element by element has no channels, and its small values count as little as they did.
    if (is_weight &&
        !ScalesWithinHalfRange(x.is(kMul) ? Reshape(inputs[i], {inputs[i].count(), 1}) : inputs[i], channels, {factor}))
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
    if (!IsReal(node) || !number.is_constant() || number.count() != 1 || x.shape() != node.shape()) continue;
    const double factor = std::pow(ScalarOf(number).value_or(0), node.is(kMul) ? 1 : -1);
    // Weights are rounded to fp16, whose range is short at both ends.
    if (!(factor >= 1.0 / 32 && factor <= 1) || !HaveSameRange(Times(x.type(), factor), node.type())) continue;
    Value y = Scaled(x, factor);
    if (y && y.type() == node.type()) return y;
    if (y && (y.is(kMatMul) || y.is(kConv))) return Make(y.op(), y->inputs, y.attrs(), node.type().element());
    // Queries are fewer than scores.
    if (x.is(kMatMul) && x->uses == 1 && !x.input(2) && !TouchesQuant(x) && x.input(0).count() < x.count()) {
      return Remake(x, {x.input(0) * factor, x.input(1)});
    }
  }
  return {};
}

// Quantisers drop a Relu or a Clip and leave its work to the range, which then starts or ends at zero.
bool MayStandForClamp(Value x) {
  const int32_t zero = x.quant()->zero_point();
  return zero <= Lowest(x.dtype()) || zero >= Highest(x.dtype());
}

// The bias is stored as int32, at the product of the other two scales.
bool FitsAccumulator(Value bias, Value layer, Value sum) {
  const std::vector<float>& scales = layer.input(1).quant()->scales;
  const std::vector<double> values = ReadReals(bias);
  for (size_t i = 0; i < values.size(); ++i) {
    const double step = double{layer.input(0).quant()->scale()} * scales[i % scales.size()];
    if (!(std::abs(values[i]) < step * (1 << 30)) || step > sum.quant()->scale()) return false;
  }
  return true;
}

Value FoldQuantisedBias(Value add) {
  for (int side = 0; side < 2 && add.quant(); ++side) {
    Value layer = add.input(side), bias = add.input(1 - side);
    if (!(layer.is(kMatMul) || layer.is(kConv)) || layer->uses > 1 || layer.input(2) || layer.shape() != add.shape() ||
        !layer.input(1).is_constant() || !layer.quant() || MayStandForClamp(layer)) {
      continue;
    }
    if (!bias.is_constant() || !bias.quant() || bias.rank() == 0 || bias.count() != add.dim(-1) ||
        bias.dim(-1) != add.dim(-1)) {
      continue;
    }
    bias = Reshape(Fold(Dequantize(bias)), {bias.count()});
    if (!FitsAccumulator(bias, layer, add)) continue;
    return Make(layer.op(), {layer.input(0), layer.input(1), bias}, layer.attrs(), add.type().element());
  }
  return {};
}

bool IsAll(Value constant, double number) {
  if (!constant.is_constant()) return false;
  const std::vector<double> values = ReadReals(constant.quant() ? Fold(Dequantize(constant)) : constant);
  return std::ranges::all_of(values, [&](double value) { return std::abs(value - number) < 1e-6; });
}

// PyTorch gives a group norm ones and zeros, and then multiplies and adds by channel.
Value FoldIntoGroupNorm(Value node) {
  for (int side = 0; side < 2 && node.quant(); ++side) {
    Value norm = node.input(side), term = node.input(1 - side);
    if (!norm.is(kGroupNorm) || norm->uses > 1 || !norm.quant() || MayStandForClamp(norm) || !term.is_constant() ||
        !IsReal(term) || term.rank() == 0 || term.rank() > 4 || term.count() != norm.dim(3) ||
        term.dim(-1) != norm.dim(3)) {
      continue;
    }
    if (!IsAll(norm.input(2), 0) || (node.is(kMul) && !IsAll(norm.input(1), 1))) continue;
    Values inputs = norm->inputs;
    inputs[node.is(kMul) ? 1 : 2] = Reshape(term, {term.count()});
    return Make(kGroupNorm, std::move(inputs), norm.attrs(), node.type().element());
  }
  return {};
}

// `x` as the layer behind it would write it with `element`, or null.
Value WrittenAs(Value x, const Element& element, int depth = 6) {
  if (x->uses > 1 || depth == 0) return {};
  if (x.is(kMatMul) || x.is(kConv)) return Make(x.op(), x->inputs, x.attrs(), element);
  Value source = IsPlain(x, kReshape) || IsPlain(x, kTranspose) ? WrittenAs(x.input(0), element, depth - 1) : Value();
  return source ? Remake(x, {source}) : Value();
}

// The NPU multiplies two 16-bit tensors only if the second is centred on zero. Converting it rounds twice, and in each
// head; its own layer can write it so.
Value CentreAtSource(Value product) {
  constexpr int32_t kCentre = 32768;
  Value x = product.input(1);
  if (x.dtype() != DType::kUInt16 || !IsReal(x) || x.quant()->zero_point() == kCentre || MayStandForClamp(x) ||
      product.input(2)) {
    return {};
  }
  const double zero = x.quant()->zero_point(), reach = std::max(zero, UINT16_MAX - zero);
  x = WrittenAs(x, {x.dtype(), PerTensor(static_cast<float>(x.quant()->scale() * reach / INT16_MAX), kCentre)});
  return x ? Remake(product, {product.input(0), x}) : Value();
}

}  // namespace

Rewrites FoldScalesAndBiases() {
  return {{"fold_quantised_bias", {kAdd}, FoldQuantisedBias},
          {"fold_quantised_bias", {kMul, kAdd}, FoldIntoGroupNorm},
          {"fold_attention_scale", {kMul, kDiv}, FoldFactor},
          {kCentreAtSource, {kMatMul}, CentreAtSource}};
}

}  // namespace hb
