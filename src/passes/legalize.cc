// Other spellings for a node that the backend refuses. What a remedy makes is judged in its turn.
#include <fmt/format.h>

#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/rules.h"

namespace hb {
namespace {

using enum Op;

// The same real values, in the type of the other signedness.
Element OtherSign(const Element& element) {
  const bool narrow = SizeOf(element.dtype) == 1, was_signed = IsSigned(element.dtype);
  auto quant = std::make_shared<Quant>(*element.quant);
  for (int32_t& zero : quant->zero_points) zero += (narrow ? 128 : 32768) * (was_signed ? 1 : -1);
  return {was_signed ? (narrow ? DType::kUInt8 : DType::kUInt16) : (narrow ? DType::kInt8 : DType::kInt16), quant};
}

bool IsSignedCode(Value value) { return value.quant() && IsSigned(value.dtype()) && SizeOf(value.dtype()) <= 2; }
Value Recode(Value value, const Element& element) { return Make(kConvert, {value}, {}, element); }

// Tries the exact re-encodings: of the constants alone, then of the activations too.
Value Reencode(Value node, const Lowering& lowering) {
  for (const bool activations : {false, true}) {
    for (const bool constants : {true, false}) {
      Values inputs = node->inputs;
      for (Value& input : inputs) {
        if (!IsSignedCode(input) || !(input.is_constant() ? constants : activations)) continue;
        input = Recode(input, OtherSign(input.type()));
      }
      const bool flips = activations && IsSignedCode(node);
      if (inputs == node->inputs && !flips) continue;
      Value result = Make(node.op(), inputs, node.attrs(), flips ? OtherSign(node.type()) : node.type().element());
      if (!lowering.validate(result)) return flips ? Recode(result, node.type()) : result;
    }
  }
  return {};
}

Value InFloat(Value node, const Lowering& lowering) {
  Values inputs = node->inputs;
  bool wide = node.quant() && SizeOf(node.dtype()) > 1;
  for (Value& input : inputs) {
    wide = wide || (input.quant() && SizeOf(input.dtype()) == 2);
    if (input.quant()) input = input.is_constant() ? Fold(Dequantize(input)) : Dequantize(input);
  }
  if (wide && lowering.capabilities.computes_in_half) {
    lowering.warn(
        fmt::format("The backend has no {} for these 16-bit quantised operands, so it runs in float16, which "
                    "has 11 bits of precision.",
                    Def(node.op()).name));
  }
  Value result = node.is(kConvert) ? inputs[0] : Make(node.op(), std::move(inputs), node.attrs());
  return node.quant() ? Quantize(result, node.type()) : result;
}

// Computes on `to` where the node has `from`.
Value Through(Value node, DType from, DType to) {
  Values inputs = node->inputs;
  for (size_t i = node.is(kSelect) ? 1 : 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype() == from) inputs[i] = Cast(inputs[i], to);
  }
  return inputs == node->inputs ? Value() : Cast(Make(node.op(), std::move(inputs), node.attrs()), node.dtype());
}

Value Remedy(Value node, const Lowering& lowering) {
  const Op op = node.op();
  if (op == kQuantize || op == kDequantize || op == kCast) return {};
  if (TouchesQuant(node)) {
    Value exact = op == kConvert ? Value() : Reencode(node, lowering);
    return exact ? exact : InFloat(node, lowering);
  }
  if (Def(op).expand) return Def(op).expand(node);
  if (op == kMatMul && node.input(2))
    return Make(kMatMul, {node.input(0), node.input(1)}, node.attrs()) + node.input(2);
  const bool is_logic = op == kAnd || op == kOr || op == kXor || op == kNot;
  return is_logic ? Value() : Through(node, DType::kBool, DType::kInt32);
}

}  // namespace

Rewrite Legalize(const Lowering& lowering) {
  return {"legalize", OpsWith(), [&lowering](Value node) -> Value {
            // Most reshapes are about to cancel. Those that remain are judged afterwards.
            if (node.is(kReshape)) return {};
            const std::optional<std::string> reason = lowering.validate(node);
            if (!reason) return {};
            Value other = Remedy(node, lowering);
            if (!other) lowering.refuse(node, *reason);
            return other;
          }};
}

}  // namespace hb
