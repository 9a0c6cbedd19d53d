// Where the CPU backend keeps what it has made from constants.
#pragma once

#include "backends/common/weight_cache.h"

namespace hb::cpu {

// A weight cache that also allocates the memory for packed weights.
class WeightStore : public backend::WeightCache {
 public:
  // Returns memory that is aligned to 64 bytes. Allocations follow each other in slabs of huge pages, and a slab lives
  // as long as any of them. It has no lock of its own, so call it only from the `make` function of Get.
  std::shared_ptr<std::byte> AllocatePacked(size_t bytes);

 private:
  std::weak_ptr<std::byte> slab_;
  size_t used_ = 0, total_ = 0;
};

}  // namespace hb::cpu
