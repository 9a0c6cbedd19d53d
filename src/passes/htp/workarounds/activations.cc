// Workarounds for activation functions. HTP's compiler folds the width of a wide Sigmoid or Tanh into its height, and
// then moves that reshape across the arithmetic on either side, which it gets wrong. A Fence stops the reshape from
// moving.
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/htp/workarounds/workarounds.h"

namespace hb {
namespace {

using enum Op;

bool IsWide(Value x) { return x.rank() > 1 && x.dim(-2) > 8; }

// Whether sums and products lead to `x` from an operand that has the full width and is broadcast along the height.
bool FollowsRepeatedRow(Value x, int depth) {
  const bool is_arithmetic = x.is(kAdd) || x.is(kMul);
  if (depth == 0 || !(is_arithmetic || x.is(kConcat) || x.is(kReshape))) return false;
  return std::ranges::any_of(x->inputs, [&](Value operand) {
    const bool is_row = IsWide(operand) && (operand.rank() < 3 || operand.dim(-3) == 1);
    return (is_arithmetic && is_row && x.rank() > 2 && x.dim(-3) > 1) || FollowsRepeatedRow(operand, depth - 1);
  });
}

// An operand that is broadcast along the height is misplaced when the reshape for a Sigmoid moves up past it.
Value FenceBeforeSigmoid(Value node) {
  constexpr int kDepth = 8;
  return FollowsRepeatedRow(node.input(0), kDepth) ? CloneWith(node, {Fence(node.input(0))}) : Value();
}

// HTP's compiler merges a float Tanh into the product or convolution before it, where it is 0.007 off and not 0.001.
Value FenceBeforeTanh(Value node) {
  Value layer = node.input(0);
  while (layer.is(kReshape) || layer.is(kCast)) layer = layer.input(0);
  const bool follows_layer = layer.is(kMatMul) || layer.is(kBlockMatMul) || layer.is(kConv) || layer.is(kTransposeConv);
  return follows_layer && !TouchesQuant(node) ? CloneWith(node, {Fence(node.input(0))}) : Value();
}

// A product or a convolution after a wide 16-bit Tanh is wrong, if the Tanh has the quantization that HTP prefers. Such
// a Tanh also misplaces its own results if a product of matrices comes before it, even with a scaling between them.
Value FenceAroundTanh(Value node) {
  if (!node.quant() || SizeOf(node.dtype()) != 2 || !IsWide(node)) return {};
  // A 16-bit Max takes many times as long as a convolution that copies, which the compiler cannot look through either.
  const auto copy = [](Value x) {
    if (x.rank() > 4 || x.dim(-1) == 1 || !IsFloatOrPerTensor(x) || !x.quant()) return Fence(x);
    const std::vector<double> ones(x.dim(-1), 1);
    return Reshape(ScaleChannels(Reshape(x, PadRank(x.shape(), 4)), ones, {}, x.type()), x.shape());
  };
  const Value x = node.input(0), source = x.is(kQuantize) ? x.input(0) : x;
  return copy(CloneWith(node, {source->inputs.empty() ? x : copy(x)}));
}

// Quantized arithmetic after a wide float Tanh or Sigmoid can lose its quantization. A 16-bit Swish is wrong if its
// operand is a float product with a constant.
Value FenceBeforeQuantize(Value node) {
  Value x = node.input(0);
  const bool is_scaled =
      x.is(kMul) && SizeOf(node.dtype()) == 2 && (x.input(0).is_constant() || x.input(1).is_constant());
  return is_scaled || ((x.is(kTanh) || x.is(kSigmoid)) && IsWide(x)) ? CloneWith(node, {Fence(x)}) : Value();
}

// HTP gets x * Sigmoid(x) wrong in int16 if the product is dequantized. A Fence between the two operators mends it.
Value FenceInSwish(Value node) {
  for (int side = 0; side < 2 && node.quant() && node.input(0).dtype() == DType::kInt16; ++side) {
    Value x = node.input(side), gate = node.input(1 - side);
    if (gate.is(kSigmoid) && gate.input(0) == x) return CloneWith(node, {x, Fence(gate)});
  }
  return {};
}

// A Gather picks the wrong values from an activation that runs between two reshapes.
Value FenceBeforeGather(Value node) {
  Value x = node.input(0);
  if (!x.is(kReshape) || !IsFloatOrPerTensor(x)) return {};
  Value activation = x.input(0);
  if (!Has(activation.op(), kElementwise) || activation->inputs.size() != 1 || !activation.input(0).is(kReshape))
    return {};
  return CloneWith(node, {Fence(x), node.input(1)});
}

}  // namespace

Rewrites AvoidHtpActivationFaults() {
  return {{"fence_before_sigmoid", {kSigmoid}, FenceBeforeSigmoid},
          {"fence_before_tanh", {kTanh}, FenceBeforeTanh},
          {"fence_in_swish", {kMul}, FenceInSwish},
          {"fence_before_gather", {kGather}, FenceBeforeGather},
          {"fence_before_quantize", {kQuantize}, FenceBeforeQuantize}};
}

Rewrite GuardHtpTanh() { return {"fence_around_tanh", {kTanh}, FenceAroundTanh}; }

}  // namespace hb
