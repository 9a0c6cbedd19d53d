#include "backends/cpu/ops/quantized/selectors.h"

#include "backends/cpu/ops/common/selectors.h"
#include "backends/cpu/ops/quantized/layers.h"
#include "ir/ops.h"

namespace hb::cpu::integer {
namespace {

using enum Op;

struct LayerKind {
  bool (*is)(Value node);
  Emit (*select)(const Tail& tail, Selection& selection);
};

constexpr LayerKind kLayers[] = {{IsLinear, SelectLinear},
                                 {IsBatched, SelectBatched},
                                 {IsAverage, SelectAverage},
                                 {IsRowwise, SelectRowwise},
                                 {IsBlockProduct, SelectBlockProduct}};

const LayerKind* KindOf(Value node) {
  if (IsFloat(node.dtype()) && !node.is(kBlockMatMul)) return nullptr;
  const auto* kind =
      std::find_if(std::begin(kLayers), std::end(kLayers), [&](const LayerKind& row) { return row.is(node); });
  return kind == std::end(kLayers) ? nullptr : kind;
}

bool IsLayer(Value node) { return KindOf(node) != nullptr; }

bool IsMixedConcat(Value node) {
  return node.is(kConcat) && IsQuantised(node) && !MovesStoredValues(node) &&
         std::all_of(node->inputs.begin(), node->inputs.end(), IsQuantised);
}

// Each conversion can then be the last stage of the layer before, which writes into the result.
Value ConvertPartsFirst(Value concat) {
  Values parts = concat->inputs;
  const Element& element = concat.type();
  for (Value& part : parts) {
    if (part.type().element() != element) part = Recode(part, element);
  }
  return Remake(concat, std::move(parts));
}

}  // namespace

bool Takes(Value node, const Machine&) { return IsLayer(node) || IsMaxPool(node); }

bool MayRespell(Value node) {
  return IsMixedConcat(node) ||
         ((node.is(kMatMul) || node.is(kConv)) && node.type().element() == Element{DType::kInt32} &&
          !node.input(0).quant() && !node.input(1).quant());
}

Value Respell(Value node) { return node.is(kConcat) ? ConvertPartsFirst(node) : WithPlainFactors(node); }

Emit Select(Value node, Selection& selection) {
  if (IsMaxPool(node)) return SelectMaxPool(node);
  if (const std::optional<Tail> tail = FindTail(node, IsLayer)) {
    if (Emit emit = KindOf(tail->source)->select(*tail, selection)) {
      tail->AddNodesTo(selection.absorbed);
      return emit;
    }
  }
  return SelectElementwise(node, selection);
}

}  // namespace hb::cpu::integer
