// Quantize(op(Dequantize(a), ...)) becomes op on quantized tensors. What does not fit that form stays in float.
#include <cmath>

#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/quantize/quantize.h"

namespace hb {
namespace {

using enum Op;

// Moves a Dequantize past a node that only moves values, so that it ends up next to the operator that computes with it.
Value MoveBeforeDequantize(Value node) {
  Value real = node.input(0);
  if (!real.is(kDequantize)) return {};
  Value stored = real.input(0);
  const Quant& quant = *stored.quant();
  if (!quant.per_axis() && !(quant.scale() > 0)) return {};
  if (quant.per_axis() && node.is(kSlice) && stored.is_constant() && node.dim(quant.axis) == stored.dim(quant.axis) &&
      node.attrs().List(AttrKey::kRanges)[3 * quant.axis + 2] == 1) {
    Value levels = Slice(Reinterpret(stored, {stored.dtype(), stored.shape()}), node.attrs().List(AttrKey::kRanges));
    return Dequantize(Reinterpret(levels, {stored.type().element(), node.shape()}), node.dtype());
  }
  if (quant.per_axis() && !node.is(kTranspose) &&
      !(node.is(kReshape) && AxisAfterReshape(stored.shape(), quant.axis, node.shape()))) {
    return {};
  }
  Values inputs = node->inputs;
  inputs[0] = stored;
  return Dequantize(Make(node.op(), std::move(inputs), node.attrs()), node.dtype());
}

bool IsConvOrMatMul(Value node) { return node.is(kConv) || node.is(kTransposeConv) || node.is(kMatMul); }

bool IsActivationType(const Element& element) {
  const Quant& quant = *element.quant;
  return !quant.per_axis() && SizeOf(element.dtype) <= 2 && quant.scale() > 0;
}

// The operand that the quantized form of `node` takes at `index`, or null if there is none.
Value QuantizedOperand(Value node, size_t index);

// An importer may add a float scalar that the model never quantized, such as LeakyRelu's slope. This quantizes it
// exactly, in the type of the node's other operand. Null if the operator or the number is unsuitable.
Value QuantizedNumber(Value node, size_t index) {
  const bool takes_numbers = node.is(kAdd) || node.is(kSub) || node.is(kMul) || node.is(kDiv) || node.is(kPrelu);
  const double number = takes_numbers ? ScalarOf(node.input(index)).value_or(0) : 0, size = std::abs(number);
  Value other =
      size > 1e-6 && size < 1e4 && !node.input(1 - index).is_constant() ? QuantizedOperand(node, 1 - index) : Value();
  if (!other || !other.quant()) return {};
  const double lowest = Lowest(other.dtype()), highest = Highest(other.dtype());
  const QuantPtr quant =
      PerTensor(static_cast<float>(size / (highest - lowest)), static_cast<int32_t>(number > 0 ? lowest : highest));
  return Tensor(node.graph(), {{other.dtype(), quant}, node.input(index).shape()}, {number > 0 ? highest : lowest});
}

// The quantized form of a Mul by a positive scalar, which keeps its operand's levels and changes only their scale. Null
// for any other Mul.
Value Rescaled(Value product) {
  const double factor = product.input(1).is_constant() ? ScalarOf(product.input(1)).value_or(0) : 0;
  Value real = product.input(0), number = factor > 0 && real.is(kDequantize) ? QuantizedNumber(product, 1) : Value();
  if (!number || product->uses > 1) return {};
  const Quant& quant = *real.input(0).quant();
  return Make(kMul, {real.input(0), number}, {},
              Element{number.dtype(), PerTensor(static_cast<float>(quant.scale() * factor), quant.zero_point())});
}

// The quantized form of floats that were only cut, padded with zeros and joined since they were dequantized, as an
// importer does to stack the taps of a convolution. Null for anything else.
Value RearrangedLevels(Value real, int depth = 6) {
  if (real.is(kDequantize)) return IsActivationType(real.input(0).type()) ? real.input(0) : Value();
  const bool pads_zeros = real.is(kPad) && real.attrs().Real(AttrKey::kPadValue) == 0;
  if (depth == 0 || !(real.is(kReshape) || real.is(kTranspose) || real.is(kSlice) || real.is(kConcat) || pads_zeros))
    return {};
  Values parts;
  for (Value input : real->inputs) {
    Value part = parts.emplace_back(RearrangedLevels(input, depth - 1));
    if (!part || part.type().element() != parts[0].type().element()) return {};
  }
  const Element element = parts[0].type().element();
  return Make(real.op(), std::move(parts), real.attrs(), element);
}

Value QuantizedOperand(Value node, size_t index) {
  Value input = node.input(index);
  if (index == 0 && (node.is(kConv) || node.is(kTransposeConv))) return RearrangedLevels(input);
  if (input.is(kMul) && node.is(kAdd)) return Rescaled(input);
  if (input.is_constant() && IsFloat(input.dtype()) && index < 2) return QuantizedNumber(node, index);
  const bool is_bias = index == 2 && (IsConvOrMatMul(node) || node.is(kLayerNorm) || node.is(kRmsNorm) ||
                                      node.is(kInstanceNorm) || node.is(kGroupNorm));
  if (!input.is(kDequantize)) return !IsFloat(input.dtype()) || (is_bias && input.is_constant()) ? input : Value();
  Value stored = input.input(0);
  if (IsActivationType(stored.type()) || (is_bias && stored.is_constant())) return stored;
  const int channels = stored.rank() - (node.attrs().Int(AttrKey::kTransposeB) ? 2 : 1);
  const bool is_filter = index == 1 && IsConvOrMatMul(node) && stored.is_constant() && SizeOf(stored.dtype()) <= 2;
  return is_filter && stored.quant()->axis == channels ? stored : Value();
}

Value Quantized(Value node, const Element& element) {
  if (node->inputs.empty() || Has(node.op(), kDeclaresType) || Has(node.op(), kMovesValues) || node.is(kBlockMatMul)) {
    return {};
  }
  Values inputs;
  for (size_t i = 0; i < node->inputs.size(); ++i) {
    if (!inputs.emplace_back(QuantizedOperand(node, i))) return {};
  }
  // A Pad's value is quantized like its operand, whose range may not hold it or whose scale may be too coarse. So the
  // operand is first requantized like the result.
  if (node.is(kPad) && node.attrs().Real(AttrKey::kPadValue) != 0 && inputs[0].type().element() != element) {
    inputs[0] = Requantize(inputs[0], element);
  }
  return Make(node.op(), std::move(inputs), node.attrs(), element);
}

// Whether quantizing to `element` already cuts off all that the Relu or Clip `clamp` does.
bool RangeIsInside(const Element& element, Value clamp) {
  const auto real = [&](double stored) { return (stored - element.quant->zero_point()) * element.quant->scale(); };
  const double slack = element.quant->scale() * 0.499;
  return real(Lowest(element.dtype)) >= clamp.attrs().Real(AttrKey::kMinValue) - slack &&
         (clamp.is(kRelu) || real(Highest(element.dtype)) <= clamp.attrs().Real(AttrKey::kMaxValue) + slack);
}

// `real` quantized to `element` and computed from quantized operands, or null if only a Quantize can make it.
Value QuantizedForm(Value real, const Element& element, int depth) {
  if (real.is(kDequantize)) {
    Value stored = real.input(0);
    if (stored.type().element() == element) return stored;
    return IsActivationType(stored.type()) ? Requantize(stored, element) : Value();
  }
  if (real->uses > 1 || depth == 0) return {};
  if (Value whole = Quantized(real, element)) return whole;
  if (real.is(kConcat)) {
    Values parts;
    for (Value part : real->inputs) {
      if (!parts.emplace_back(QuantizedForm(part, element, depth - 1))) return {};
    }
    return Make(kConcat, std::move(parts), real.attrs(), element);
  }
  // Quantizing is monotonic, so it commutes with a clamp and with moving values.
  const bool clamps = real.is(kRelu) || real.is(kClip);
  Value earlier = clamps || Has(real.op(), kMovesValues) ? QuantizedForm(real.input(0), element, depth - 1) : Value();
  if (!earlier || (clamps && RangeIsInside(element, real))) return earlier;
  Values inputs = real->inputs;
  inputs[0] = earlier;
  return Make(real.op(), std::move(inputs), real.attrs(), element);
}

Value WithQuantizedWeights(Value product) {
  Value real = product.input(1);
  if (!real.is(kDequantize) || !real.input(0).is_constant() || SizeOf(real.input(0).dtype()) > 1) return {};
  Values inputs = product->inputs;
  inputs[1] = QuantizedOperand(product, 1);
  return inputs[1] ? CloneWith(product, std::move(inputs)) : Value();
}

}  // namespace

Rewrite DequantizeLate() { return {"dequantize_late", OpsWith(kMovesValues), MoveBeforeDequantize}; }

Rewrites FoldWeightQuantization() {
  return {DequantizeLate(), {"quantize_weights", {kConv, kMatMul}, WithQuantizedWeights}};
}

Rewrites FoldQuantization() {
  return {DequantizeLate(), {"quantize_operator", {kQuantize}, [](Value node) {
                               return IsActivationType(node.type()) ? QuantizedForm(node.input(0), node.type(), 8)
                                                                    : Value();
                             }}};
}

Rewrite DequantizeConstants() { return {"dequantize_constants", {kDequantize}, Fold}; }

}  // namespace hb
