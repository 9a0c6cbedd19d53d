#include "ir/quantized.h"

#include "ir/ops.h"

namespace hb {

bool TouchesQuant(Value node) {
  return node.quant() || std::any_of(node->inputs.begin(), node->inputs.end(), [](Value in) { return !!in.quant(); });
}

Value InFloat(Value node) {
  Values inputs = node->inputs;
  for (Value& input : inputs) {
    if (input.quant()) input = input.is_constant() ? Fold(Dequantize(input)) : Dequantize(input);
  }
  Value result = node.is(Op::kConvert) ? inputs[0] : Make(node.op(), std::move(inputs), node.attrs());
  return node.quant() ? Quantize(result, node.type()) : result;
}

}  // namespace hb
