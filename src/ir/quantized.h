// Questions about quantization that passes and backends both ask of a node.
#pragma once

#include "ir/graph.h"

namespace hb {

// Whether the node or one of its operands is quantized.
bool TouchesQuant(Value node);
// Whether the node applies `op` and hands its operand's element type and quantization on unchanged.
inline bool KeepsQuant(Value node, Op op) {
  return node.is(op) && node.type().element() == node.input(0).type().element();
}
// Whether the value is a constant, or the dequantization of one.
inline bool IsWeight(Value value) { return (value.is(Op::kDequantize) ? value.input(0) : value).is_constant(); }
// The same computation in floats: between a Dequantize of each quantized operand and, if the node is quantized, a
// Quantize.
Value InFloat(Value node);

}  // namespace hb
