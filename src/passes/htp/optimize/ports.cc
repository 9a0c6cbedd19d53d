// Places the conversions at a quantized graph's float inputs and outputs. The NPU converts fastest in the shape and the
// layout that the caller's tensor has, and moves levels faster than floats, which are up to four times as wide.
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/htp/optimize/optimize.h"
#include "passes/quantize/quantize.h"

namespace hb {
namespace {

using enum Op;

bool IsRearrangement(Value x) {
  return x.is(kReshape) || x.is(kTranspose) || (x.is(kPad) && x.attrs().Real(AttrKey::kPadValue) == 0);
}

Value QuantizeAtInput(Value node) {
  Value moved = node.input(0), source = moved;
  while (IsRearrangement(source) && source->uses == 1) source = source.input(0);
  if (source == moved || !source.is(kInput) || node.quant()->per_axis()) return {};
  const Element& element = node.type().element();
  return Make(moved.op(), {Quantize(moved.input(0), element)}, moved.attrs(), element);
}

}  // namespace

Rewrites ConvertAtPorts() {
  const auto dequantize_at_output = [late = DequantizeLate().apply](Value node) {
    return node.input(0)->uses == 1 ? late(node) : Value();
  };
  return {{"convert_at_ports", {kQuantize}, QuantizeAtInput},
          {"convert_at_ports", {kReshape, kTranspose, kSlice}, dequantize_at_output}};
}

}  // namespace hb
