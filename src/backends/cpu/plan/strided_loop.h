// Loops over several strided tensors of one shape together, and hands them to a kernel in two-dimensional blocks.
#pragma once

#include <array>

#include "backends/cpu/plan/plan.h"

namespace hb::cpu {

inline constexpr size_t kMaxOperands = 9;
using Blocks = std::array<Block, kMaxOperands>;

class StridedLoop {
 public:
  // The operands broadcast to the shape of the last one, which is the result. Neighboring axes are merged wherever all
  // operands allow it.
  explicit StridedLoop(std::span<const View* const> operands);

  // Calls visit(blocks, rows, columns) for each block, on all threads. `blocks` has one entry for each operand. `cost`
  // is the work for one element, where copying it is 1.
  template <class Visit>
  void ForEachBlock(const Run& run, int64_t cost, const Visit& visit) const {
    run.team.ForRanges(block_count_, block_rows_ * block_columns_ * cost, [&](IndexRange range, Worker&) {
      Blocks blocks;
      for (int64_t index = range.begin; index < range.end; ++index) {
        const auto [rows, columns] = Locate(run, index, blocks);
        visit(blocks, rows, columns);
      }
    });
  }

 private:
  struct StridedLoopOperand {
    Ref at;
    int64_t element_size;
  };
  struct StridedLoopAxis {
    int64_t size = 1;
    std::array<int64_t, kMaxOperands> strides{};
  };

  std::pair<int64_t, int64_t> Locate(const Run& run, int64_t index, Blocks& blocks) const;

  std::vector<StridedLoopOperand> operands_;
  std::vector<StridedLoopAxis> axes_;  // the columns, the rows, and then the other axes from the inside out
  int64_t block_rows_, block_columns_, block_count_;
};

}  // namespace hb::cpu
