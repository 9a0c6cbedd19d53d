#include "backends/cpu/ops/common/matrix_batch.h"

namespace hb::cpu {

MatrixBatch::MatrixBatch(const View& view, const Shape& result, int64_t repeats)
    : view_(Broadcasted(view, result)), repeats_(repeats) {}

Block MatrixBatch::At(const Run& run, int64_t index) const {
  const Ints& strides = view_.strides;
  int64_t offset = 0;
  for (int64_t axis = std::ssize(strides) - 3, repeats = repeats_; axis >= 0;
       index /= view_.shape[axis--], repeats = 1) {
    offset += index % view_.shape[axis] / repeats * strides[axis];
  }
  return {run.Get<std::byte>(view_.at) + offset * view_.element_size, strides.end()[-2], strides.back()};
}

View SwapLastAxes(View view, bool swap) {
  if (!swap) return view;
  std::swap(view.shape.end()[-2], view.shape.back());
  std::swap(view.strides.end()[-2], view.strides.back());
  return view;
}

View WithUnitStride(PlanBuilder& builder, View view, UnitStride needed) {
  const auto is_contiguous = [&](int from_end) {
    return view.shape.end()[from_end] == 1 || view.strides.end()[from_end] == 1;
  };
  const bool fits =
      is_contiguous(-1) || (needed == UnitStride::kEitherAxis && view.shape.end()[-2] > 1 && is_contiguous(-2));
  return builder.Arrange(std::move(view), fits ? Layout::kAny : Layout::kDense);
}

}  // namespace hb::cpu
