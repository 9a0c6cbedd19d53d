// A quantised tensor cuts its values off at the ends of its range, and quantisers leave the work of a Relu or a Clip to
// that. HTP's compiler merges some changes of quantisation into the operator before them, and so loses a range.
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

// Whether `outer` has room for values beyond the range of `inner` by more than a step.
bool IsWider(const Element& outer, const Element& inner) {
  const double step = std::max(outer.quant->scale(), inner.quant->scale());
  return RangeOf(outer).low < RangeOf(inner).low - step || RangeOf(outer).high > RangeOf(inner).high + step;
}

// The quantised node, and then a Max and a Min for the bounds that lie inside its range. Null if neither does.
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

// The compiler drops a quantised Clip that follows arithmetic, and takes the result's range for its bounds. The Clip
// stays for the bounds at the ends of that range: a Convert in its place could be merged with the next one.
Value ClipByExtremes(Value node) {
  Value x = node.input(0);
  if (!node.quant() || !x.quant()) return {};
  const Interval held = RangeOf(x.type()), room = RangeOf(node.type());
  const double step = std::max(x.quant()->scale(), node.quant()->scale());
  Interval bounds{node.attrs().Real(kMinValue), node.attrs().Real(kMaxValue)};
  // The operand's own range is lost with it.
  if (room.low < held.low - step) bounds.low = std::clamp(held.low, bounds.low, bounds.high);
  if (room.high > held.high + step) bounds.high = std::clamp(held.high, bounds.low, bounds.high);
  return WithExtremes(node, bounds);
}

Element SameSignAs(const Element& element, DType dtype) {
  return IsSigned(element.dtype) == IsSigned(dtype) ? element : OtherSign(element);
}

// A sum is written straight in the range of the Convert after it. A product with one converts too, and stays apart.
Value ConvertByProduct(Value node) {
  Value x = node.input(0);
  if (!IsArithmetic(WriterOf(x)) || x.quant()->per_axis() || !IsWider(node.type(), x.type())) return {};
  const double lowest = Lowest(x.dtype()), highest = Highest(x.dtype());
  const QuantPtr unit = PerTensor(static_cast<float>(1 / (highest - lowest)), static_cast<int32_t>(lowest));
  Value y =
      Make(kMul, {x, Tensor(x.graph(), {{x.dtype(), unit}, {}}, {highest})}, {}, SameSignAs(node.type(), x.dtype()));
  return y.dtype() == node.dtype() ? y : Requantize(y, node.type().element());
}

// A layer is written straight in the range of its Relu.
Value ReluByExtremes(Value node) {
  Value x = node.input(0);
  if (!node.quant() || !x.quant()) return {};
  const double high = RangeOf(x.type()).high, step = std::max(x.quant()->scale(), node.quant()->scale());
  return RangeOf(node.type()).high > high + step ? WithExtremes(node, {-INFINITY, high}) : Value();
}

// A Quantize and the Dequantize after it may cancel, whatever moves the values between them.
Value ClipAfterRoundTrip(Value node) {
  Value x = node.input(0), source = x;
  while (Has(source.op(), kMovesValues) && KeepsQuant(source, source.op())) source = source.input(0);
  if (!source.is(kQuantize) || x.quant()->per_axis() || !(x.quant()->scale() > 0)) return {};
  const Interval range = RangeOf(x.type());
  return Clip(CloneWith(node, {x}), range.low, range.high);
}

// Whether a Concat must get this part in its own quantisation.
bool NeedsConvert(Value part, const Element& joined) {
  if (!part.quant() || part.type().element() == joined) return false;
  // A part of another type, or one of 8 bits that was sliced and reshaped, is joined on as it is stored.
  if (part.dtype() != joined.dtype || (SizeOf(joined.dtype) == 1 && Has(part.op(), kMovesValues))) return true;
  // Other parts are written straight in the range of the whole, but for those of an 8-bit convolution. That is cheaper,
  // so it is prevented only where a range that ends at zero may stand for a Relu.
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

Rewrites GuardHtpRanges() {
  return {{"clip_by_extremes", {kClip}, ClipByExtremes},
          {"convert_by_product", {kConvert}, ConvertByProduct},
          {"relu_by_extremes", {kRelu}, ReluByExtremes},
          {"clip_after_round_trip", {kDequantize}, ClipAfterRoundTrip},
          {"convert_before_concat", {kConcat}, ConvertBeforeConcat}};
}

}  // namespace hb
