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
  Value x = node.input(0);
  return IsFreshlyQuantized(x) ? CloneWith(node, {Fence(x)}) : Value();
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

// For v68, HTP's compiler folds the rows of a 16-bit product in one way and those of a Select in another. If it then
// merges the two changes of layout, the Select's operands no longer fit, and the graph fails when it runs.
Value FenceBeforeSelect(Value node) {
  if (!node.quant() || SizeOf(node.dtype()) != 2) return {};
  Values inputs = node->inputs;
  for (Value& input : inputs) input = input.is(kMul) ? Fence(input) : input;
  return inputs == node->inputs ? Value() : CloneWith(node, std::move(inputs));
}

}  // namespace

Rewrites AvoidFaultsWithoutFloats() {
  return {{"fence_round_trip", {kDequantize}, FenceRoundTrip},
          {"fence_before_select", {kSelect}, FenceBeforeSelect},
          {"border_single_taps", {kConv}, BorderSingleTaps}};
}

}  // namespace hb
