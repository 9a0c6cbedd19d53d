// Replaces each node that the backend refuses by an equivalent. The new nodes are validated in their turn.
#include "passes/legalize/legalize.h"

#include <fmt/format.h>

#include "ir/op_table.h"
#include "ir/ops.h"

namespace hb {
namespace {

using enum Op;

bool IsSignedQuantized(Value value) { return value.quant() && IsSigned(value.dtype()) && SizeOf(value.dtype()) <= 2; }

// Changes signed quantized tensors to unsigned, which is exact, until the backend takes the node: first the constants
// alone, then the activations too. Null if it takes none of these forms.
Value Reencode(Value node, const PassContext& context) {
  for (const bool activations : {false, true}) {
    for (const bool constants : {true, false}) {
      Values inputs = node->inputs;
      for (Value& input : inputs) {
        if (!IsSignedQuantized(input) || !(input.is_constant() ? constants : activations)) continue;
        input = Requantize(input, OtherSign(input.type()));
      }
      const bool flips = activations && IsSignedQuantized(node);
      if (inputs == node->inputs && !flips) continue;
      Value result = Make(node.op(), inputs, node.attrs(), flips ? OtherSign(node.type()) : node.type().element());
      if (!context.validate(result)) return flips ? Requantize(result, node.type()) : result;
    }
  }
  return {};
}

// HTP multiplies two 16-bit tensors only if the second is centered on zero. Requantizing it so loses at most one bit.
Value CenterSecondOperand(Value node, const PassContext& context) {
  Value second = node.input(1);
  if (!(node.is(kMatMul) || node.is(kConv)) || !second.quant() || second.quant()->per_axis() ||
      SizeOf(second.dtype()) != 2)
    return {};
  const double zero = second.quant()->zero_point();
  const double reach = std::max(Highest(second.dtype()) - zero, zero - Lowest(second.dtype()));
  const Element centered{DType::kInt16, PerTensor(static_cast<float>(second.quant()->scale() * reach / INT16_MAX), 0)};
  Values inputs = node->inputs;
  inputs[1] = Requantize(second, centered);
  Value result = CloneWith(node, std::move(inputs));
  if (context.validate(result)) result = Reencode(result, context);
  if (!result) return {};
  context.warn(std::string(kCenteringWarning));
  return result;
}

// The oldest NPUs multiply only by 8-bit tensors. With no floats to fall back on, a computed second operand of 16 bits
// is requantized to 8, over the same range.
Value NarrowSecondOperand(Value node, const PassContext& context) {
  Value second = node.input(1);
  if (!(node.is(kMatMul) || node.is(kConv)) || node.input(0).is_constant() || second.is_constant() || !second.quant() ||
      second.quant()->per_axis() || SizeOf(second.dtype()) != 2) {
    return {};
  }
  const double below = second.quant()->zero_point() - Lowest(second.dtype());
  const auto zero = static_cast<int32_t>(std::lround(below / 257));
  // The zero point is rounded, so the step is widened until both ends of the range still round to a level.
  const double step = std::max(below / (zero + 0.5), (UINT16_MAX - below) / (UINT8_MAX - zero + 0.5));
  Values inputs = node->inputs;
  inputs[1] = Requantize(second, {DType::kUInt8, PerTensor(static_cast<float>(second.quant()->scale() * step), zero)});
  Value result = CloneWith(node, std::move(inputs));
  if (context.validate(result)) result = Reencode(result, context);
  if (!result) return {};
  context.warn(
      "This chip's NPU cannot multiply by a 16-bit quantised tensor, so the second operand of such a product is "
      "quantised "
      "again to 8 bits, which loses precision. `hexbridge diff` shows how much; keep_on_cpu avoids it.");
  return result;
}

// Computes the node in the type `to` where its operands have the type `from`, between casts. Null if none has.
Value Through(Value node, DType from, DType to) {
  Values inputs = node->inputs;
  for (size_t i = node.is(kSelect) ? 1 : 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype() == from) inputs[i] = Cast(inputs[i], to);
  }
  return inputs == node->inputs ? Value() : Cast(Make(node.op(), std::move(inputs), node.attrs()), node.dtype());
}

// The BlockMatMul with an input of rank 2 and its bias added separately, or null if it has that form already.
Value PlainBlockMatMul(Value node) {
  Value x = node.input(0), bias = node.input(4);
  if (x.rank() == 2 && !bias) return {};
  Value rows = Reshape(x, {x.count() / x.dim(-1), x.dim(-1)});
  Value y = Reshape(CloneWith(node, {rows, node.input(1), node.input(2), node.input(3)}), node.shape());
  return bias ? y + bias : y;
}

Value LegalizeNode(Value node, const PassContext& context) {
  const Op op = node.op();
  if (op == kQuantize || op == kDequantize || op == kCast) return {};
  if (Value other = Decompose(node)) return other;
  if (TouchesQuant(node)) {
    Value other = op == kConvert ? Value() : Reencode(node, context);
    if (!other) other = CenterSecondOperand(node, context);
    if (!other && !context.capabilities.has_floats) other = NarrowSecondOperand(node, context);
    return other ? other : InFloat(node);
  }
  if (op == kBlockMatMul && context.capabilities.takes_block_weights) {
    if (Value plain = PlainBlockMatMul(node)) return plain;
  }
  if (Def(op).expand) return Def(op).expand(node);
  const bool is_logic = op == kAnd || op == kOr || op == kXor || op == kNot;
  return is_logic ? Value() : Through(node, DType::kBool, DType::kInt32);
}

}  // namespace

Element OtherSign(const Element& element) {
  const bool narrow = SizeOf(element.dtype) == 1, was_signed = IsSigned(element.dtype);
  auto quant = std::make_shared<Quant>(*element.quant);
  for (int32_t& zero : quant->zero_points) zero += (narrow ? 128 : 32768) * (was_signed ? 1 : -1);
  return {was_signed ? (narrow ? DType::kUInt8 : DType::kUInt16) : (narrow ? DType::kInt8 : DType::kInt16), quant};
}

bool MultipliesWideOperands(const PassContext& context) {
  Graph graph;
  const Element centered{DType::kUInt16, PerTensor(1, 32768)};
  Value product =
      Make(kMatMul, {graph.Input(0, {centered, {1, 8, 8}}), graph.Input(1, {centered, {1, 8, 8}})}, {}, centered);
  return !context.validate(product) || Reencode(product, context);
}

void WarnOfFp16BetweenQuantized(const Graph& graph, const PassContext& context) {
  const auto is_wide = [](Value value) { return value.quant() && SizeOf(value.dtype()) == 2; };
  std::vector<bool> was_wide(graph.size());
  for (Value node : graph.Order()) {
    const bool inherits =
        std::any_of(node->inputs.begin(), node->inputs.end(), [&](Value in) { return was_wide[in->id]; });
    if (inherits && is_wide(node)) {
      return context.warn(
          fmt::format("Between 16-bit quantised tensors, '{}' and perhaps other nodes run in float16, which has 11 "
                      "bits of precision: the model or the backend has no quantised form of them.",
                      graph.NameOf(node.input(0))));
    }
    was_wide[node->id] = IsFloat(node.dtype()) && (inherits || (node.is(kDequantize) && is_wide(node.input(0))));
  }
}

Rewrite Legalize(const PassContext& context) {
  return {"legalize", OpsWith(), [&context](Value node) -> Value {
            // Most reshapes are about to cancel. The pipeline validates those that remain afterwards.
            if (node.is(kReshape)) return {};
            const std::optional<Refusal> reason = context.validate(node);
            if (!reason) return {};
            // Decomposing floats gives more floats, and may never end if the chip takes none.
            Value other = reason->kind == RefusalKind::kChipLacksFp16 ? Value() : LegalizeNode(node, context);
            if (!other) context.refuse(node, *reason);
            return other;
          }};
}

}  // namespace hb
