#include "backends/cpu/plan/weight_store.h"

#include "base/pages.h"
#include "ir/shape.h"

namespace hb::cpu {

std::shared_ptr<std::byte> WeightStore::AllocatePacked(size_t bytes) {
  constexpr size_t kSlab = 32 * kHugePage;
  bytes = RoundUp(bytes, 64);
  total_ += bytes;
  // A small model is not worth a huge page, and a large weight needs no slab. Both get pages of their own.
  if (total_ < kHugePage / 2 || bytes > kSlab / 4) return AllocatePages(bytes);
  std::shared_ptr<std::byte> slab = slab_.lock();
  if (!slab || used_ + bytes > kSlab) {
    slab_ = slab = AllocatePages(kSlab);
    used_ = 0;
  }
  used_ += bytes;
  return {slab, slab.get() + used_ - bytes};
}

}  // namespace hb::cpu
