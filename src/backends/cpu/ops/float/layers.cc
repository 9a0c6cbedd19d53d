#include "backends/cpu/ops/float/layers.h"

#include "backends/cpu/ops/float/chain.h"
#include "backends/cpu/ops/float/linear.h"
#include "backends/cpu/ops/float/selectors.h"
#include "backends/cpu/ops/float/window_op.h"
#include "backends/cpu/ops/float/winograd.h"

namespace hb::cpu {
namespace {

void EmitSliding(const Tail& tail, Builder& builder) {
  const Sliding sliding(builder, tail);
  const Matrix input = builder.ReadRows(tail.layer.input(0)), output = builder.WriteRows(tail.result);
  const auto step = [=](const Run& run) { sliding.ComputeAll(run, run.Get(input), run.Get(output)); };
  builder.AddStep(sliding.name(), step, sliding.scratch_bytes());
}

}  // namespace

bool IsDepthwise(Value node) {
  return node.is(Op::kConv) && node.input(1).dim(2) == 1 && node.attrs().Int(Key::kGroup) == node.dim(3) &&
         node.dim(3) > 1;
}

bool IsLayer(Value node) {
  if (!(node.is(Op::kConv) || node.is(Op::kMatMul)) || !IsAllFloat(node)) return false;
  const Value weights = node.input(1);
  return node.is(Op::kConv) || (weights.is_constant() && weights.count() == weights.dim(-1) * weights.dim(-2));
}

bool IsPool(Value node) { return (node.is(Op::kMaxPool) || node.is(Op::kAvgPool)) && IsAllFloat(node); }

Emit SelectLayer(Tail tail, Selection& selection) {
  if (Emit chain = SelectChain(tail, selection)) return chain;
  const auto emit = IsPool(tail.layer) || IsDepthwise(tail.layer) ? EmitSliding
                    : SuitsWinograd(tail.layer)                   ? EmitWinograd
                                                                  : EmitLinear;
  return [emit, tail = std::move(tail)](Builder& builder) { emit(tail, builder); };
}

Emit SelectPool(Value node, Selection& selection) {
  return IsPool(node) ? SelectLayer({.layer = node, .result = node}, selection) : nullptr;
}

}  // namespace hb::cpu
