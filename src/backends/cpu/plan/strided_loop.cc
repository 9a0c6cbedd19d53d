#include "backends/cpu/plan/strided_loop.h"

namespace hb::cpu {

StridedLoop::StridedLoop(std::span<const View* const> operands) {
  operands_.reserve(operands.size());
  for (const View* view : operands) operands_.push_back({view->at, view->element_size});
  const Shape& shape = operands.back()->shape;
  axes_.reserve(std::max<size_t>(shape.size(), 2));
  for (size_t depth = 1; depth <= shape.size(); ++depth) {
    StridedLoopAxis axis{shape.end()[-depth]};
    if (axis.size == 1) continue;
    bool merges = !axes_.empty();
    for (size_t i = 0; i < operands.size(); ++i) {
      const View& view = *operands[i];
      if (depth <= view.shape.size() && view.shape.end()[-depth] != 1) axis.strides[i] = view.strides.end()[-depth];
      merges = merges && axis.strides[i] == axes_.back().strides[i] * axes_.back().size;
    }
    if (merges) {
      axes_.back().size *= axis.size;
    } else {
      axes_.push_back(axis);
    }
  }
  if (axes_.empty()) axes_.emplace_back().strides.fill(1);
  if (axes_.size() == 1) axes_.emplace_back();

  // A transposed operand would be read one element per cache line. So its contiguous axis becomes the rows of the
  // block.
  bool transposes = false;
  for (size_t i = 0; i < operands.size() && !transposes; ++i) {
    const auto contiguous =
        std::find_if(axes_.begin() + 1, axes_.end(), [&](StridedLoopAxis& axis) { return axis.strides[i] == 1; });
    transposes = axes_[0].strides[i] > 1 && contiguous != axes_.end();
    if (transposes) std::rotate(axes_.begin() + 1, contiguous, contiguous + 1);
  }
  // Finding a block costs more than a tiny one's work. So its rows become the innermost axis that makes it larger.
  const auto is_long = [&](const StridedLoopAxis& axis) { return axes_[0].size * axis.size >= 64 && axis.size >= 8; };
  if (const auto longer = std::find_if(axes_.begin() + 1, axes_.end(), is_long);
      longer != axes_.end() && axes_[0].size * axes_[1].size < 256) {
    std::rotate(axes_.begin() + 1, longer, longer + 1);
  }
  constexpr int64_t kBlockElements = 4096, kTransposedColumns = 64;
  block_columns_ = std::min(axes_[0].size, transposes ? kTransposedColumns : kBlockElements);
  block_rows_ = std::min(axes_[1].size, kBlockElements / block_columns_);
  block_count_ = CeilDiv(axes_[0].size, block_columns_) * CeilDiv(axes_[1].size, block_rows_);
  for (size_t i = 2; i < axes_.size(); ++i) block_count_ *= axes_[i].size;
}

std::pair<int64_t, int64_t> StridedLoop::Locate(const Run& run, int64_t index, Blocks& blocks) const {
  std::array<int64_t, kMaxOperands> offsets{};
  int64_t extents[] = {block_columns_, block_rows_};
  // Once nothing is left of the index, the block is the first along all further axes.
  for (size_t a = 0; index > 0; ++a) {
    const int64_t unit = a == 0 ? block_columns_ : a == 1 ? block_rows_ : 1, count = CeilDiv(axes_[a].size, unit);
    const int64_t position = index % count * unit;
    index /= count;
    if (a < 2) extents[a] = std::min(unit, axes_[a].size - position);
    for (size_t i = 0; i < operands_.size(); ++i) offsets[i] += position * axes_[a].strides[i];
  }
  for (size_t i = 0; i < operands_.size(); ++i) {
    blocks[i] = {run.Get<std::byte>(operands_[i].at) + offsets[i] * operands_[i].element_size, axes_[1].strides[i],
                 axes_[0].strides[i]};
  }
  return {extents[1], extents[0]};
}

}  // namespace hb::cpu
