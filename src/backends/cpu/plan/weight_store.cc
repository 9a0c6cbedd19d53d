#include "backends/cpu/plan/weight_store.h"

#include <future>

#include "base/pages.h"
#include "ir/shape.h"

namespace hb::cpu {
namespace {

// Less than this is not worth starting a thread for.
constexpr size_t kTouchedTogether = 2 * kHugePage;

// The system clears a page when it is first written, which takes several times as long as packing weights into it. So
// a second thread takes half of the pages. `start` must be the start of a huge page that holds nothing yet.
void TouchOnTwoThreads(std::byte* start, size_t bytes) {
  const auto touch = [start](size_t begin, size_t end) {
    constexpr size_t kSmallestPage = 4096;
    for (size_t at = begin; at < end; at += kSmallestPage) start[at] = std::byte{0};
  };
  const size_t half = bytes / kHugePage / 2 * kHugePage;
  // If no thread can be started, this one does both halves.
  std::future<void> other = std::async(std::launch::async | std::launch::deferred, touch, 0, half);
  touch(half, bytes);
  other.get();
}

}  // namespace

std::shared_ptr<std::byte> AllocateWeightPages(size_t bytes) {
  std::shared_ptr<std::byte> pages = AllocatePages(bytes);
  if (bytes >= kTouchedTogether) TouchOnTwoThreads(pages.get(), bytes);
  return pages;
}

std::shared_ptr<std::byte> WeightStore::AllocatePacked(size_t bytes) {
  constexpr size_t kSlab = 32 * kHugePage;
  bytes = RoundUp(bytes, 64);
  total_ += bytes;
  // A small model is not worth a huge page, and a large weight needs no slab. Both get pages of their own.
  if (total_ < kHugePage / 2 || bytes > kSlab / 4) return AllocateWeightPages(bytes);
  std::shared_ptr<std::byte> slab = slab_.lock();
  if (!slab || used_ + bytes > kSlab) {
    slab_ = slab = AllocatePages(kSlab);
    used_ = touched_ = 0;
  }
  // Touching ahead can waste a few megabytes, which only a large model does not notice.
  if (total_ >= 4 * kTouchedTogether && used_ + bytes > touched_) {
    const size_t begin = std::max<size_t>(touched_, RoundUp(used_, kHugePage));
    touched_ =
        std::min<size_t>(begin + RoundUp(used_ + bytes - std::min(begin, used_ + bytes), kTouchedTogether), kSlab);
    if (touched_ - begin >= kTouchedTogether) TouchOnTwoThreads(slab.get() + begin, touched_ - begin);
  }
  used_ += bytes;
  return {slab, slab.get() + used_ - bytes};
}

}  // namespace hb::cpu
