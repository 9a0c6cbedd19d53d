#include "backends/cpu/steps/layers.h"

#include "backends/cpu/steps/linear.h"
#include "backends/cpu/steps/selectors.h"
#include "backends/cpu/steps/sliding.h"
#include "backends/cpu/steps/winograd.h"

namespace hb::cpu {
namespace {

void EmitLinear(const Tail& tail, Builder& builder) {
  Linear linear(builder, tail);
  const Matrix input = linear.ReadInput(builder, tail.layer), output = builder.WriteRows(tail.result, tail.residual);
  const size_t scratch = linear.scratch_bytes();
  auto step = [=, linear = std::move(linear)](const Run& run) {
    linear.ComputeAll(run, run.Get(input), run.Get(output));
  };
  builder.AddStep(tail.layer.is(Op::kConv) ? "conv" : "matmul", std::move(step), scratch);
}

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

Emit SelectLayer(Tail tail, Selection&) {
  return [tail = std::move(tail)](Builder& builder) {
    if (IsDepthwise(tail.layer)) return EmitSliding(tail, builder);
    if (!EmitWinograd(tail, builder)) EmitLinear(tail, builder);
  };
}

Emit SelectPool(Value node, Selection&) {
  if (!(node.is(Op::kMaxPool) || node.is(Op::kAvgPool)) || !IsAllFloat(node)) return nullptr;
  return [node](Builder& builder) { EmitSliding({.layer = node, .result = node}, builder); };
}

}  // namespace hb::cpu
