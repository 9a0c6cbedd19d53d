#include "backends/cpu/prepare.h"

#include "backends/common/softmax.h"
#include "backends/cpu/ops/common/elementwise_program.h"
#include "backends/cpu/ops/common/selectors.h"
#include "backends/cpu/ops/float/cheaper_forms.h"
#include "backends/cpu/ops/float/selectors.h"
#include "backends/cpu/ops/quantized/selectors.h"
#include "ir/op_table.h"
#include "ir/ops.h"
#include "ir/quantized.h"
#include "ir/rewrite.h"
#include "passes/legalize/retype.h"

namespace hb::cpu {
namespace {

Value Expanded(Value node) { return Def(node.op()).expand(node); }

using NodeLegalizer = Value (*)(Value node);

NodeLegalizer LegalizerFor(Value node, const Machine& machine) {
  if (quantized::MayDecompose(node)) return quantized::Decompose;
  if (node->inputs.empty() || quantized::CanSelect(node, machine)) return nullptr;
  const OpDef& def = Def(node.op());
  if (TouchesQuant(node)) {
    const bool stays = Has(node.op(), kDeclaresType) || IsFusibleElementwise(node) || MovesRawValues(node);
    if (!stays) return InFloat;
  }
  if (HasCheaperForm(node)) return CheaperFormOf;
  if (!def.reference && !(node.is(Op::kResizeBilinear) && IsAllFloat(node))) return Expanded;
  if (node.dtype() != DType::kFloat32) return nullptr;
  if (node.is(Op::kLogSoftmax)) return Expanded;
  if (node.is(Op::kSoftmax) && node.attrs().Int(AttrKey::kAxis) != node.rank() - 1) return backend::SoftmaxOnLastAxis;
  return nullptr;
}

}  // namespace

void Prepare(Graph& graph, const Machine& machine) {
  if (AnyNode(graph, [](Value node) { return node.dtype() == DType::kFloat16; })) {
    RetypeInside(graph, [](DType dtype) { return dtype == DType::kFloat16 ? DType::kFloat32 : dtype; });
  }
  if (!AnyNode(graph, [&](Value node) { return LegalizerFor(node, machine) != nullptr; })) return;
  static const std::vector<Op> every_op = OpsWith();
  ApplyRewrites(graph, {{"prepare_for_cpu", every_op, [&](Value node) {
                           const NodeLegalizer legalize = LegalizerFor(node, machine);
                           return legalize ? legalize(node) : Value();
                         }}});
}

}  // namespace hb::cpu
