// Data movement in the spellings that the NPU is quick at.
#include "ir/ops.h"
#include "passes/npu.h"

namespace hb {
namespace {

using enum Op;
using enum Key;

// The NPU's own tensors have rank 4. It takes rank 5, but a transpose can then cost hundreds of times as much.
Rewrite ToRankFour() {
  Rewrite rule = LowerRank(4);
  rule.name = "lower_to_rank_4";
  rule.apply = [lower = std::move(rule.apply)](Value node) {
    const bool is_high = node.rank() > 4 || node.input(0).rank() > 4;
    return is_high && !node.is(kReshape) ? lower(node) : Value();
  };
  return rule;
}

// Rows of a large table are fetched sooner when the indices form a column.
Value LookUpByColumn(Value gather) {
  constexpr int64_t kLargeTable = 1 << 20;
  Value table = gather.input(0), indices = gather.input(1);
  const Shape column{indices.count(), 1};
  if (!table.is_constant() || table.rank() != 2 || table.count() < kLargeTable || gather.attrs().Int(kAxis) != 0 ||
      indices.shape() == column || indices.count() == 1 || (indices.is(kInput) && indices.dtype() == DType::kInt32)) {
    return {};
  }
  return Reshape(Remake(gather, {table, Reshape(indices, column)}), gather.shape());
}

}  // namespace

Rewrites EaseMovement() { return {ToRankFour(), {"lookup_by_column", {kGather}, LookUpByColumn}}; }

}  // namespace hb
