// Cuts an fp32 GEMM into tasks for the threads. A task is one block of rows by one strip of columns.
#pragma once

#include "backends/cpu/plan/plan.h"

namespace hb::cpu {

class TaskGrid {
 public:
  static constexpr int64_t kMostRows = 264;

  struct Task {
    IndexRange rows;
    int64_t strip;
  };

  // Whether threads share out the strips, and not the rows. Each reads all of one operand and only its share of the
  // other, so the larger one should be shared out. The weights count half, because they are prefetched.
  static bool SharesStrips(int64_t rows, int64_t strips) { return rows <= kMostRows && strips * kStrip > 2 * rows; }

  // Chooses the blocks so that they suit the cache and keep the threads evenly busy. None has more than kMostRows.
  TaskGrid(const Run& run, int64_t rows, int64_t strips, int64_t depth);

  int64_t tasks() const { return whole_ > 0 ? (whole_ + strips_ % threads_) * threads_ : blocks_ * strips_; }
  Task operator[](int64_t index) const;

 private:
  int64_t rows_, strips_, unit_, threads_, blocks_ = 1;
  // If this is not zero, each thread takes so many strips whole, and only those left over are cut into blocks.
  int64_t whole_ = 0;
};

}  // namespace hb::cpu
