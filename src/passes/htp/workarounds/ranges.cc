// Workarounds for lost saturation. A quantized tensor clamps its values to its range, and quantizers rely on that to do
// the work of a Relu or a Clip. HTP's compiler merges some changes of quantization into the operator before them, and
// so loses that operator's range.
#include <cmath>

#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/htp/bounds.h"
#include "passes/htp/workarounds/workarounds.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

bool IsArithmetic(Value x) { return x.is(kAdd) || x.is(kSub); }

// The node that computed the values which `x` holds.
Value WriterOf(Value x) {
  while (KeepsQuant(x, kTranspose) || KeepsQuant(x, kReshape)) x = x.input(0);
  return x;
}

// Whether the range of `outer` reaches beyond that of `inner` by more than one level, at either end.
bool IsWider(const Element& outer, const Element& inner) {
  const double step = std::max(outer.quant->scale(), inner.quant->scale());
  return RangeOf(outer).low < RangeOf(inner).low - step || RangeOf(outer).high > RangeOf(inner).high + step;
}

// A copy of the quantized node, followed by a Max and a Min for those of `bounds` that lie inside its range. Null if
// neither does.
Value WithExtremes(Value node, Interval bounds) {
  const Element& element = node.type().element();
  const Value kept = CloneWith(node, node->inputs);
  Value x = kept;
  for (const auto& [op, real] : {std::pair(kMax, bounds.low), std::pair(kMin, bounds.high)}) {
    const double bound = NearestLevel(element, real);
    if (bound == (op == kMax ? Lowest(element.dtype) : Highest(element.dtype))) continue;
    x = Make(op, {x, Tensor(node.graph(), {element, {}}, {bound})}, {}, element);
  }
  return x == kept ? Value() : x;
}

// HTP's compiler drops a quantized Clip that follows arithmetic, and clamps to the result's range alone. So a Max and a
// Min apply the bounds inside that range. The Clip stays for the bounds at the ends of the range, because a Convert in
// its place could be merged with the next one.
Value ClipByExtremes(Value node) {
  Value x = node.input(0);
  if (!node.quant() || !x.quant()) return {};
  const Interval held = RangeOf(x.type()), room = RangeOf(node.type());
  const double step = std::max(x.quant()->scale(), node.quant()->scale());
  Interval bounds{node.attrs().Real(kMinValue), node.attrs().Real(kMaxValue)};
  // The operand's own range is lost when the Clip is dropped, so it counts among the bounds.
  if (room.low < held.low - step) bounds.low = std::clamp(held.low, bounds.low, bounds.high);
  if (room.high > held.high + step) bounds.high = std::clamp(held.high, bounds.low, bounds.high);
  return WithExtremes(node, bounds);
}

Element SameSignAs(const Element& element, DType dtype) {
  return IsSigned(element.dtype) == IsSigned(dtype) ? element : OtherSign(element);
}

// HTP's compiler merges a Convert into the Add or Sub before it, which loses the sum's narrower range. A Mul by one
// requantizes too, and is not merged.
Value ConvertByMul(Value node) {
  Value x = node.input(0);
  if (!IsArithmetic(WriterOf(x)) || x.quant()->per_axis() || !IsWider(node.type(), x.type())) return {};
  const double lowest = Lowest(x.dtype()), highest = Highest(x.dtype());
  const QuantPtr unit = PerTensor(static_cast<float>(1 / (highest - lowest)), static_cast<int32_t>(lowest));
  Value y =
      Make(kMul, {x, Tensor(x.graph(), {{x.dtype(), unit}, {}}, {highest})}, {}, SameSignAs(node.type(), x.dtype()));
  return y.dtype() == node.dtype() ? y : Requantize(y, node.type().element());
}

// HTP's compiler merges a Relu into the layer before it, which loses the top of the layer's range. A Min restores it.
Value ReluByExtremes(Value node) {
  Value x = node.input(0);
  if (!node.quant() || !x.quant()) return {};
  const double high = RangeOf(x.type()).high, step = std::max(x.quant()->scale(), node.quant()->scale());
  return RangeOf(node.type()).high > high + step ? WithExtremes(node, {-INFINITY, high}) : Value();
}

// HTP's compiler may cancel a Quantize against the Dequantize after it, even across nodes that move the values. That
// loses the quantized range, so a Clip restores it.
Value ClipAfterRoundTrip(Value node) {
  Value x = node.input(0);
  if (!IsFreshlyQuantized(x) || !(x.quant()->scale() > 0)) return {};
  const Interval range = RangeOf(x.type());
  return Clip(CloneWith(node, {x}), range.low, range.high);
}

// Whether this operand of a Concat must first be requantized to `joined`, the type of the result.
bool NeedsConvert(Value part, const Element& joined) {
  if (!part.quant() || part.type().element() == joined) return false;
  // HTP copies the levels of some operands without requantizing them: those of another type, and those of 8 bits that
  // were sliced and reshaped.
  if (part.dtype() != joined.dtype || (SizeOf(joined.dtype) == 1 && Has(part.op(), kMovesValues))) return true;
  // HTP writes any other operand directly in the result's range, unless it comes from an 8-bit convolution. That loses
  // the operand's own range but is cheaper, so it is prevented only where a range that ends at zero may stand for a
  // Relu.
  const Interval range = RangeOf(part.type());
  if (part.is(kConv) && SizeOf(part.dtype()) == 1) return false;
  return (range.low == 0 || range.high == 0) && IsWider(joined, part.type());
}

Value ConvertBeforeConcat(Value node) {
  if (!node.quant()) return {};
  Values parts = node->inputs;
  for (Value& part : parts) {
    if (NeedsConvert(part, node.type())) part = Requantize(part, node.type().element());
  }
  return parts == node->inputs ? Value() : CloneWith(node, std::move(parts));
}

}  // namespace

bool IsFreshlyQuantized(Value x) {
  Value source = x;
  while (Has(source.op(), kMovesValues) && KeepsQuant(source, source.op())) source = source.input(0);
  return source.is(kQuantize) && !x.quant()->per_axis();
}

Rewrites GuardHtpRanges() {
  return {{"clip_by_extremes", {kClip}, ClipByExtremes},
          {"convert_by_product", {kConvert}, ConvertByMul},
          {"relu_by_extremes", {kRelu}, ReluByExtremes},
          {"clip_after_round_trip", {kDequantize}, ClipAfterRoundTrip},
          {"convert_before_concat", {kConcat}, ConvertBeforeConcat}};
}

}  // namespace hb
