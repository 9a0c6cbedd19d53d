// Workarounds that apply only on a chip without floats.
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/htp/integer_form.h"
#include "passes/htp/workarounds/without_floats.h"
#include "passes/htp/workarounds/workarounds.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

// HTP's compiler may cancel a Quantize against the Dequantize after it, which loses the quantized range. A Fence
// prevents that, where a chip with fp16 gets a Clip.
Value FenceRoundTrip(Value node) {
  Value x = node.input(0), source = x;
  while (Has(source.op(), kMovesValues) && KeepsQuant(source, source.op())) source = source.input(0);
  return source.is(kQuantize) && !x.quant()->per_axis() ? CloneWith(node, {Fence(x)}) : Value();
}

// HTP's 8-bit GridSample is two levels off, and picks other pixels when it reflects to the nearest. It runs in 16 bits.
Value SampleInSixteenBits(Value node) {
  const auto is_narrow = [](Value x) { return x.quant() && SizeOf(x.dtype()) == 1; };
  if (!node.quant() || !node.input(0).quant() || !node.input(1).quant()) return {};
  if (!is_narrow(node) && std::ranges::none_of(node->inputs, is_narrow)) return {};
  Value x = Widened(node.input(0));
  return Requantize(Make(kGridSample, {x, Widened(node.input(1))}, node.attrs(), x.type().element()), node.type());
}

// HTP's scatter copies levels, whatever their scales are. So its operands are requantized like its result.
Value ScatterLikeResult(Value node) {
  if (!node.quant() || node.attrs().Int(kReduction) != kReplace) return {};
  Values inputs = node->inputs;
  for (const int i : {0, 2}) {
    if (inputs[i].quant() && inputs[i].type().element() != node.type().element()) {
      inputs[i] = Requantize(inputs[i], node.type());
    }
  }
  return inputs == node->inputs ? Value() : CloneWith(node, std::move(inputs));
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

// For v68, HTP cannot compile an 8-bit 1x1 depthwise convolution that a Transpose follows. So the filter gets a border
// of zeros, and the image as much more padding.
Value BorderSingleTaps(Value node) {
  Value x = node.input(0), filter = node.input(1);
  const bool only_scales = x.dim(3) > 1 && filter.shape() == Shape{1, 1, 1, x.dim(3)} && node.shape() == x.shape();
  if (!only_scales || !node.quant() || !x.quant() || SizeOf(x.dtype()) > 1 || !filter.is_constant() ||
      node.attrs().List(kPadAmount) != Ints(4, 0)) {
    return {};
  }
  Values inputs = node->inputs;
  for (Value& input : inputs) input = input.quant() ? Dequantize(input) : input;
  inputs[1] = Pad(inputs[1], {1, 1, 1, 1, 0, 0, 0, 0});
  const Attrs attrs = PointwiseAttrs().With({kPadAmount, Ints(4, 1)}).With({kGroup, x.dim(3)});
  return IntegerForm(Make(kConv, std::move(inputs), attrs), node.type());
}

// HTP gets x * Sigmoid(x) wrong in int16 if the product is dequantized. A Fence between the two operators mends it.
Value FenceInSwish(Value node) {
  for (int side = 0; side < 2 && node.quant() && node.input(0).dtype() == DType::kInt16; ++side) {
    Value x = node.input(side), gate = node.input(1 - side);
    if (gate.is(kSigmoid) && gate.input(0) == x) return CloneWith(node, {x, Fence(gate)});
  }
  return {};
}

// HTP gets a quantized sum of a column and a row wrong if a Reshape then moves its rows to the height of an image. A
// Fence keeps the Reshape apart.
Value FenceAfterOuterSum(Value node) {
  Value x = node.input(0);
  if (!x.quant() || !Has(x.op(), kElementwise) || x->inputs.size() != 2 || node.rank() != 4) return {};
  const bool is_outer = x.input(0).count() < x.count() && x.input(1).count() < x.count();
  return is_outer ? CloneWith(node, {Fence(x)}) : Value();
}

}  // namespace

Rewrites AvoidFaultsWithoutFloats() {
  return {{"fence_round_trip", {kDequantize}, FenceRoundTrip},
          {"sample_in_sixteen_bits", {kGridSample}, SampleInSixteenBits},
          {"scatter_like_result", {kScatterNd, kScatterElements}, ScatterLikeResult},
          {"border_single_taps", {kConv}, BorderSingleTaps},
          {"fence_in_swish", {kMul}, FenceInSwish},
          {"fence_after_outer_sum", {kReshape}, FenceAfterOuterSum},
          {"coarsen_dead_channels", {kConv, kTransposeConv, kMatMul}, CoarsenDeadChannels}};
}

}  // namespace hb
