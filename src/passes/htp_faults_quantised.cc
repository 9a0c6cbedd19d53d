// The quantised operators whose results HTP gets wrong.
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/htp_faults.h"

namespace hb {
namespace {

using enum Op;
using enum Key;

// A quantised maximum over the last axis and others is wrong.
Value ReduceLastAxisApart(Value node) {
  Value x = node.input(0);
  Ints axes = node.attrs().List(kAxes);
  if (!x.quant() || axes.size() < 2 || axes.back() != x.rank() - 1) return {};
  axes.pop_back();
  const Attrs attrs{{kAxes, axes}, {kKeepDims, true}};
  return Reshape(Make(node.op(), {Reduce(node.op(), x, {-1})}, attrs, node.type().element()), node.shape());
}

// An 8-bit part that was sliced and reshaped is joined on without being brought to the result's quantisation.
Value ConvertBeforeConcat(Value node) {
  if (!node.quant() || SizeOf(node.dtype()) > 1) return {};
  Values parts = node->inputs;
  for (Value& part : parts) {
    if (!part.quant() || !Has(part.op(), kMovesValues) || part.type().element() == node.type().element()) continue;
    part = Recode(part, node.type().element());
  }
  return parts == node->inputs ? Value() : Remake(node, std::move(parts));
}

// The 8-bit softmax resolves about a thousandth, whatever its result's scale. The 16-bit one follows that scale.
Value FineSoftmax(Value node) {
  if (!node.quant() || !node.input(0).quant() || SizeOf(node.dtype()) > 1 || node.quant()->scale() >= 0x1p-10)
    return {};
  const auto widened = [](Value x) {
    const int32_t zero = x.quant()->zero_point() + (IsSigned(x.dtype()) ? 128 : 0);
    return Element{DType::kUInt16, PerTensor(x.quant()->scale() / 256, zero * 256)};
  };
  Value x = node.input(0);
  if (SizeOf(x.dtype()) == 1) x = Recode(x, widened(x));
  return Recode(Make(kSoftmax, {x}, node.attrs(), widened(node)), node.type().element());
}

// The compiler drops a quantised Clip that follows arithmetic, and takes the result's range for its bounds.
Value ClipByExtremes(Value node) {
  if (!node.quant() || !node.input(0).quant()) return {};
  const Element& element = node.type().element();
  // The Clip stays for the bounds at the ends of that range. A Convert in its place could be merged with the next one.
  const Value kept = Remake(node, node->inputs);
  Value x = kept;
  for (const auto& [op, key] : {std::pair(kMax, kMinValue), std::pair(kMin, kMaxValue)}) {
    const double bound = NearestStored(element, node.attrs().Real(key));
    if (bound == (op == kMax ? Lowest(element.dtype) : Highest(element.dtype))) continue;
    x = Make(op, {x, Tensor(node.graph(), {element, {}}, {bound})}, {}, element);
  }
  return x == kept ? Value() : x;
}

}  // namespace

Rewrites AvoidHtpQuantisedFaults() {
  return {{"reduce_last_axis_apart", {kReduceMax, kReduceMin}, ReduceLastAxisApart},
          {"convert_before_concat", {kConcat}, ConvertBeforeConcat},
          {"fine_softmax", {kSoftmax}, FineSoftmax}};
}

Rewrite GuardHtpClip() { return {"clip_by_extremes", {kClip}, ClipByExtremes}; }

}  // namespace hb
