// Addresses the operands of batched MatMuls and attention, one matrix at a time.
#pragma once

#include "backends/cpu/plan/builder.h"

namespace hb::cpu {

// A tensor seen as matrices of its last two axes, one for each index of the leading axes of an operator's result.
class MatrixBatch {
 public:
  MatrixBatch() = default;
  // The leading axes of `view` broadcast to those of `result`. For grouped heads, index h of the last leading axis
  // reads index h / `repeats` of the view.
  MatrixBatch(const View& view, const Shape& result, int64_t repeats = 1);

  // The matrix for `index`, which counts through all the leading axes of the result.
  Block At(const Run& run, int64_t index) const;

 private:
  View view_;  // broadcast to the result's shape
  int64_t repeats_ = 1;
};

// Returns `view`, with its last two axes exchanged if `swap` is set, as a MatMul's transpose attribute is.
View SwapLastAxes(View view, bool swap);

// Which of the last two axes must have a stride of one. A kernel reads its left operand along the last axis, but
// packing a right operand can also transpose it.
enum class UnitStride { kLastAxis, kEitherAxis };
// Returns `view` if it has the stride that is `needed`. Otherwise it adds a step that makes a dense copy.
View WithUnitStride(PlanBuilder& builder, View view, UnitStride needed = UnitStride::kLastAxis);

}  // namespace hb::cpu
