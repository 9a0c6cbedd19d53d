#include "backends/cpu/ops/float/task_grid.h"

namespace hb::cpu {

TaskGrid::TaskGrid(const Run& run, int64_t rows, int64_t strips, int64_t depth)
    : rows_(rows), strips_(strips), unit_(run.machine.floats.tile_rows), threads_(run.team.size()) {
  const bool by_strips = SharesStrips(rows, strips);
  const int64_t cached_rows = std::max<int64_t>(run.machine.caches.level2 / 4 / (depth * sizeof(float)), 96);
  blocks_ = CeilDiv(CeilDiv(rows, unit_), std::min(kMostRows, by_strips ? kMostRows : cached_rows) / unit_);
  const int64_t most_blocks = std::max(blocks_, rows / (2 * unit_)), least = run.team.least_tasks();
  const auto is_even = [&] { return (by_strips ? tasks() : blocks_) % threads_ == 0 || tasks() >= 16 * threads_; };
  // Each block of a strip reads its weights again, and widens them again if they are held in 16 bits.
  if (by_strips && !is_even() && strips >= least && threads_ <= most_blocks) {
    blocks_ = threads_;
    whole_ = strips / threads_;
  }
  while (whole_ == 0 && blocks_ < most_blocks && (tasks() < least || !is_even())) ++blocks_;
}

TaskGrid::Task TaskGrid::operator[](int64_t index) const {
  const auto block = [&](int64_t i) { return Share(rows_, blocks_, i, unit_); };
  if (!SharesStrips(rows_, strips_)) return {block(index / strips_), index % strips_};
  if (whole_ == 0) return {block(index % blocks_), index / blocks_};
  const int64_t each = tasks() / threads_, thread = index / each, place = index % each;
  if (place < whole_) return {{0, rows_}, thread * whole_ + place};
  return {block(thread), threads_ * whole_ + place - whole_};
}

}  // namespace hb::cpu
