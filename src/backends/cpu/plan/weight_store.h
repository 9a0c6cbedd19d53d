#pragma once

#include "backends/common/weight_cache.h"

namespace hb::cpu {

// The cache of what was made from constants, and memory for it.
class WeightStore : public backend::WeightCache {
 public:
  // For packed weights, aligned to 64 bytes. They follow each other in slabs of huge pages, and a slab lives as long as
  // any of them. Call it only while Get is making something, which holds the lock.
  std::shared_ptr<std::byte> AllocatePacked(size_t bytes);

 private:
  std::weak_ptr<std::byte> slab_;
  size_t used_ = 0, total_ = 0;
};

}  // namespace hb::cpu
