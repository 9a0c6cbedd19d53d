#include "backends/cpu/ops/quantized/selectors.h"

#include "backends/cpu/ops/common/selectors.h"
#include "backends/cpu/ops/quantized/layers.h"
#include "ir/ops.h"

namespace hb::cpu::quantized {
namespace {

using enum Op;

struct LayerKind {
  bool (*is)(Value node);
  Emit (*select)(const QEpilogueMatch& match, Selection& selection);
};

constexpr LayerKind kLayers[] = {{IsConvOrWeightMatMul, SelectLinear},
                                 {IsBatched, SelectBatched},
                                 {IsAverage, SelectAverage},
                                 {IsRowwise, SelectRowwise},
                                 {IsBlockMatMul, SelectBlockMatMul}};

const LayerKind* KindOf(Value node) {
  if (IsFloat(node.dtype()) && !node.is(kBlockMatMul)) return nullptr;
  const auto* kind =
      std::find_if(std::begin(kLayers), std::end(kLayers), [&](const LayerKind& row) { return row.is(node); });
  return kind == std::end(kLayers) ? nullptr : kind;
}

bool IsLayer(Value node) { return KindOf(node) != nullptr; }

bool IsMixedConcat(Value node) {
  return node.is(kConcat) && IsPerTensorQuantized(node) && !MovesRawValues(node) &&
         std::all_of(node->inputs.begin(), node->inputs.end(), IsPerTensorQuantized);
}

// Splits a Concat of differently quantized parts into conversions and a plain Concat. Each conversion can then become
// the last post-op of the layer before it, which writes straight into the result.
Value ConvertPartsFirst(Value concat) {
  Values parts = concat->inputs;
  const Element& element = concat.type();
  for (Value& part : parts) {
    if (part.type().element() != element) part = Requantize(part, element);
  }
  return CloneWith(concat, std::move(parts));
}

}  // namespace

bool CanSelect(Value node, const Machine&) { return IsLayer(node) || IsMaxPool(node); }

bool MayDecompose(Value node) {
  return IsMixedConcat(node) ||
         ((node.is(kMatMul) || node.is(kConv)) && node.type().element() == Element{DType::kInt32} &&
          !node.input(0).quant() && !node.input(1).quant());
}

Value Decompose(Value node) { return node.is(kConcat) ? ConvertPartsFirst(node) : WithCanonicalOperands(node); }

Emit Select(Value node, Selection& selection) {
  if (IsMaxPool(node)) return SelectMaxPool(node);
  if (const std::optional<QEpilogueMatch> match = MatchQEpilogue(node, IsLayer)) {
    if (Emit emit = KindOf(match->source)->select(*match, selection)) {
      match->AddNodesTo(selection.absorbed);
      return emit;
    }
  }
  return SelectElementwise(node, selection);
}

}  // namespace hb::cpu::quantized
