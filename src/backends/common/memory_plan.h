// Places short-lived buffers in one arena.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace hb::backend {

struct Lifetime {
  size_t bytes;
  int first, last;  // the steps that need the buffer, both included
  // The index of a buffer that step `first` can overwrite while reading it, or -1. It is taken only if it ends there.
  int may_replace = -1;
};

struct MemoryPlan {
  std::vector<size_t> offsets;  // one for each buffer
  size_t bytes = 0;
};

// Buffers that are live in one step do not overlap, except as `may_replace` allows. Takes O(n log n) time.
MemoryPlan PlanMemory(std::span<const Lifetime> buffers, size_t alignment);

}  // namespace hb::backend
