#include "passes/placement/roles.h"

#include "ir/op_table.h"
#include "ir/ops.h"

namespace hb {
namespace {

using enum Op;

// Whether the node's result is much the same for a huge operand, however huge that is.
bool AbsorbsMask(Value node) {
  const bool ranks = node.is(kArgMax) || node.is(kArgMin) || node.is(kTopKIndices);
  return ranks || node.is(kSoftmax) || node.is(kExp) || node.is(kSigmoid) || node.dtype() == DType::kBool;
}

// Whether a mask in an operand may come out in the result.
bool HandsMaskOn(Value node) {
  constexpr Op kOps[] = {kAdd,  kSub, kMul,  kNeg,    kMin,       kMax,       kSelect,    kClip,
                         kCast, kPad, kTopK, kConcat, kScatterNd, kReduceMax, kReduceMin, kScatterElements};
  return IsFloat(node.dtype()) && (Has(node.op(), kMovesValues) || std::ranges::count(kOps, node.op()) > 0);
}

// Whether the node gives no mask back if some element of its operand is none.
bool PicksAmongMasked(Value node) {
  return node.is(kReduceMax) || node.is(kReduceMin) || node.is(kMaxPool) || node.is(kTopK);
}

bool IsHugeConstant(Value value, const std::vector<Interval>& intervals) {
  if (!value.is_constant() || !IsFloat(value.dtype())) return false;
  const double reach = Magnitude(intervals[value->id]);
  return (std::isfinite(reach) ? reach : Reach(value)) >= kFp16Limit;
}

}  // namespace

std::vector<bool> FindMasks(const Graph& graph, const Values& order, const std::vector<Interval>& intervals) {
  // A tensor may hold a mask only if every use of it ends in a node that absorbs one.
  std::vector<bool> is_absorbed(graph.size(), true), feeds_softmax(graph.size());
  for (Value output : graph.outputs) is_absorbed[output->id] = false;
  for (auto it = order.rbegin(); it != order.rend(); ++it) {
    const Value node = *it;
    const bool hands_on = HandsMaskOn(node) && is_absorbed[node->id];
    for (Value input : node->inputs) {
      if (!hands_on && !AbsorbsMask(node) && !PicksAmongMasked(node)) is_absorbed[input->id] = false;
      if (node.is(kSoftmax) || (hands_on && feeds_softmax[node->id])) feeds_softmax[input->id] = true;
    }
  }
  std::vector<bool> masks(graph.size());
  for (Value node : order) {
    if (!is_absorbed[node->id] || !IsFloat(node.dtype())) continue;
    // An input is taken for a mask only on its way to a softmax.
    if (node.is(kInput)) masks[node->id] = feeds_softmax[node->id];
    if (!HandsMaskOn(node)) continue;
    const bool pads = node.is(kPad) && std::abs(node.attrs().Real(AttrKey::kPadValue)) >= kFp16Limit;
    const bool is_bound = node.is(kMin) || node.is(kMax);
    masks[node->id] = pads || std::ranges::any_of(node->inputs, [&](Value input) {
                        return masks[input->id] || (!is_bound && IsHugeConstant(input, intervals));
                      });
  }
  return masks;
}

Ints IndexedSizes(Value node) {
  if (node.is(kGather) || node.is(kGatherElements) || node.is(kScatterElements)) {
    return {node.input(0).dim(static_cast<int>(node.attrs().Int(AttrKey::kAxis)))};
  }
  if (!node.is(kGatherNd) && !node.is(kScatterNd)) return {};
  const int64_t first = node.attrs().Int(AttrKey::kBatchDims);
  return Part(node.input(0).shape(), first, first + node.input(1).dim(-1));
}

}  // namespace hb
