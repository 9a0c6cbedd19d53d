#include "backends/cpu/ops/float/layers.h"

#include "backends/cpu/ops/float/chain.h"
#include "backends/cpu/ops/float/linear.h"
#include "backends/cpu/ops/float/selectors.h"
#include "backends/cpu/ops/float/window_op.h"
#include "backends/cpu/ops/float/winograd.h"

namespace hb::cpu {
namespace {

void EmitWindowOp(const EpilogueMatch& match, PlanBuilder& builder) {
  const WindowOp window_op(builder, match);
  const Matrix input = builder.ReadRows(match.layer.input(0)), output = builder.WriteRows(match.result);
  const auto step = [=](const Run& run) { window_op.ComputeAll(run, run.Get(input), run.Get(output)); };
  builder.AddStep(window_op.name(), step, window_op.scratch_bytes());
}

bool IsPool(Value node) { return (node.is(Op::kMaxPool) || node.is(Op::kAvgPool)) && IsAllFloat(node); }

}  // namespace

bool IsLayer(Value node) {
  if (!(node.is(Op::kConv) || node.is(Op::kMatMul)) || !IsAllFloat(node)) return false;
  const Value weights = node.input(1);
  return node.is(Op::kConv) || (weights.is_constant() && weights.count() == weights.dim(-1) * weights.dim(-2));
}

bool IsWindowOp(Value node) {
  if (!node.is(Op::kConv) || !IsAllFloat(node)) return IsPool(node);
  const int64_t groups = node.attrs().Int(AttrKey::kGroup), size = node.input(1).dim(2);
  const bool is_narrow = (size == 4 || size == 8 || size == 16) && node.input(1).is_constant();
  return groups > 1 && groups * size == node.dim(3) && (size == 1 || is_narrow);
}

Emit SelectLayer(EpilogueMatch match, Selection& selection) {
  if (Emit chain = SelectChain(match, selection)) return chain;
  const auto emit = IsWindowOp(match.layer) ? EmitWindowOp : SuitsWinograd(match.layer) ? EmitWinograd : EmitLinear;
  return [emit, match = std::move(match)](PlanBuilder& builder) { emit(match, builder); };
}

Emit SelectPool(Value node, Selection& selection) {
  return IsPool(node) ? SelectLayer({.layer = node, .result = node}, selection) : nullptr;
}

}  // namespace hb::cpu
