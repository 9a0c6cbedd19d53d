// The memory planner. It gives each intermediate buffer an offset in one arena, and reuses the memory of dead buffers.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace hb::backend {

struct Lifetime {
  size_t bytes;
  int first, last;  // the first and the last step that need the buffer
  // The index of another buffer that step `first` may overwrite while it reads it, or -1. The planner reuses that
  // buffer's memory only if it is large enough and no later step needs it.
  int may_replace = -1;
};

struct MemoryPlan {
  std::vector<size_t> offsets;  // one for each buffer
  size_t bytes = 0;
};

// Places `buffers` at multiples of `alignment`. Buffers that are live in the same step do not overlap, except as
// `may_replace` allows. Takes O(n log n) time.
MemoryPlan PlanMemory(std::span<const Lifetime> buffers, size_t alignment);

}  // namespace hb::backend
