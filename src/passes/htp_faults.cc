// Routes round nodes that HTP accepts and then crashes on, cannot compile or gets wrong.
#include <cmath>

#include "ir/expand.h"
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/rules.h"

namespace hb {
namespace {

using enum Op;
using enum Key;

// HTP's half floats have no infinity, and larger numbers turn into rubbish. Masks of -3.4e38 are the usual case.
Value ClampConstants(Value node) {
  const double limit = Highest(DType::kFloat16);
  Values inputs = node->inputs;
  for (Value& input : inputs) {
    if (!input.is_constant() || !IsFloat(input.dtype())) continue;
    const std::vector<double> values = ReadReals(input);
    if (std::any_of(values.begin(), values.end(), [&](double value) { return std::abs(value) > limit; })) {
      input = Min(Max(input, -limit), limit);
    }
  }
  return inputs == node->inputs ? Value() : Remake(node, std::move(inputs));
}

// Negative indices give zeros.
Value WrapIndices(Value node) {
  Value indices = node.input(1);
  const int64_t size = node.input(0).dim(static_cast<int>(node.attrs().Int(kAxis)));
  Value below = indices;
  while (below.is(kReshape)) below = below.input(0);
  if (below.is(kSelect) && below.input(0).is(kLess) && below.input(0).input(0) == below.input(2)) return {};
  if (indices.is_constant()) {
    const Ints values = ReadInts(indices);
    if (*std::min_element(values.begin(), values.end()) >= 0) return {};
  }
  Values inputs = node->inputs;
  inputs[1] = Select(Less(indices, 0), indices + size, indices);
  return Remake(node, std::move(inputs));
}

Value ReverseByGather(Value node) {
  Ints ranges = node.attrs().List(kRanges);
  for (int axis = 0; axis < node.rank(); ++axis) {
    int64_t* range = &ranges[3 * axis];
    if (range[2] > 0) continue;
    Ints picks = Iota(0, node.dim(axis));
    for (int64_t& pick : picks) pick = range[0] + pick * range[2];
    std::tie(range[0], range[1], range[2]) = std::tuple(0, node.dim(axis), 1);
    return Slice(Gather(node.input(0), picks, axis), ranges);
  }
  return {};
}

// Padding that is uneven or wider than one gives rubbish or a crash.
Value PadBeforePooling(Value node) {
  const Ints& pads = node.attrs().List(kPadAmount);
  if (pads == Ints(4, 0) || pads == Ints(4, 1)) return {};
  Value x = node.input(0).quant() ? Dequantize(node.input(0)) : node.input(0);
  const Attrs unpadded = node.attrs().With({kPadAmount, Ints(4, 0)});
  const auto pool = [&](Value image) {
    return Make(kAvgPool, {Pad(image, Join(Join({0, 0}, pads), {0, 0}))}, unpadded);
  };
  Value y = pool(x);
  if (!node.attrs().Int(kCountPad)) y = y * (1 / pool(Full(x.graph(), {x.dtype(), {1, x.dim(1), x.dim(2), 1}}, 1)));
  return node.quant() ? Quantize(y, node.type()) : y;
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
  return Remake(node, {x, filter, Make(bias.quant() ? kConvert : kQuantize, {bias}, {}, wanted)});
}

}  // namespace

Rewrites AvoidHtpFaults() {
  return {
      {"clamp_constants", {kAdd, kSub, kMul, kMin, kMax, kSelect, kEqual, kLess, kGreater, kConcat}, ClampConstants},
      {"wrap_indices", {kGather, kGatherElements, kScatterElements}, WrapIndices},
      {"reverse_by_gather", {kSlice}, ReverseByGather},
      {"pad_before_pooling", {kAvgPool}, PadBeforePooling},
      {"quantize_bias", {kConv, kTransposeConv, kMatMul}, QuantizeBias},
      // The border that only padding reaches keeps stale memory.
      {"transpose_conv_border", {kTransposeConv}, [](Value node) {
         const bool has_border = node.attrs().List(kOutputPadding) != Ints{0, 0};
         return has_border && !TouchesQuant(node) ? expand::TransposeConv(node) : Value();
       }}};
}

}  // namespace hb
