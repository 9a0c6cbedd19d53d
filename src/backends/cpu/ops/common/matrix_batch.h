#pragma once

#include "backends/cpu/plan/builder.h"

namespace hb::cpu {

// A tensor as matrices of its last two axes, one for each index of the leading axes of a result.
class MatrixBatch {
 public:
  MatrixBatch() = default;
  // The leading axes of `view` broadcast to those of `result`. Index h of the last of them reads h / `repeats`.
  MatrixBatch(const View& view, const Shape& result, int64_t repeats = 1);

  Block At(const Run& run, int64_t index) const;

 private:
  View view_;  // with the result's leading axes
  int64_t repeats_ = 1;
};

// `view` with its last two axes exchanged, if `swap` says so.
View SwapLastAxes(View view, bool swap);

// Which of the last two axes must have a stride of one. A kernel reads its left operand along the last axis, but
// packing a right operand can also transpose it.
enum class UnitStride { kLastAxis, kEitherAxis };
// Returns `view` if it has the stride that is `needed`. Otherwise it adds a step that makes a dense copy.
View WithUnitStride(PlanBuilder& builder, View view, UnitStride needed = UnitStride::kLastAxis);

}  // namespace hb::cpu
