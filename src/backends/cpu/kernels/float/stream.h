// Prefetching for kernels that read a long stretch of main memory once, as a product with one row reads its weights.
//
// Intel's second-level prefetcher follows each page on its own, and only requests from the first-level cache train it.
// A core that reads page after page therefore keeps few lines in flight, and gets a third more if it fetches eight
// pages side by side.
#pragma once

#include "backends/cpu/kernels/float/vector.h"

namespace hb::cpu::HEXBRIDGE_ISA {

inline constexpr int64_t kStreams = 8;

// To be called for each kBytes of a stretch in turn, with the address that is being read. kBytes is a power of two. It
// reaches up to kStreamReach bytes ahead.
template <int64_t kBytes>
HWY_INLINE void PrefetchStream(const void* reading) {
  constexpr uintptr_t kPage = 4096, kWindow = kStreams * kPage, kPiece = kBytes < 64 ? 64 : kBytes;
  static_assert(2 * kWindow == kStreamReach);
  const auto at = reinterpret_cast<uintptr_t>(reading);
  const uintptr_t piece = at % kWindow / kPiece;
  const uintptr_t spread = kWindow - at % kWindow + piece % kStreams * kPage + piece / kStreams * kPiece;
  const char* first = static_cast<const char*>(reading) + (HWY_ARCH_X86 ? spread : kPage);
  HWY_UNROLL(8) for (uintptr_t line = 0; line < kPiece; line += 64) hwy::Prefetch(first + line);
}

// Prefetches some rows while a kernel works on others, one row for every `period` steps, in kStreams runs side by side.
class RowPrefetcher {
 public:
  HWY_INLINE RowPrefetcher(const float* rows, int64_t stride, int64_t size, int64_t count, int64_t period)
      : rows_(rows), stride_(stride), size_(size), count_(count), period_(period) {}

  HWY_INLINE void Step() {
    if (--wait_ > 0) return;
    wait_ = period_;
    if (done_ == count_) return;
    const int64_t length = count_ / kStreams, i = done_++;
    const float* row = rows_ + (i < length * kStreams ? i % kStreams * length + i / kStreams : i) * stride_;
    for (int64_t k = 0; k < size_; k += 16) hwy::Prefetch(row + k);
  }

 private:
  const float* rows_;

  int64_t stride_, size_, count_, period_, wait_ = 0, done_ = 0;
};

}  // namespace hb::cpu::HEXBRIDGE_ISA
