#include "ir/range.h"

#include <array>

#include "ir/elements.h"

namespace hb {
namespace {

// Every run scans its inputs and outputs. Each lane keeps its own results, so that the compiler can vectorize the loop.
// Adds the values to `range`, whose mean holds their sum meanwhile.
template <class T>
void AddToRange(const T* values, int64_t count, ValueRange& range) {
  constexpr int64_t kLanes = 16;
  std::array<T, kLanes> low, high, least, sum{};
  low.fill(INFINITY);
  high.fill(-INFINITY);
  least.fill(INFINITY);
  const auto add = [&](int64_t lane, T value) {
    const T size = std::abs(value);
    low[lane] = value < low[lane] ? value : low[lane];
    high[lane] = value > high[lane] ? value : high[lane];
    least[lane] = size < least[lane] ? size : least[lane];
    sum[lane] += size;
  };
  int64_t first = 0;
  for (; first + kLanes <= count; first += kLanes) {
#pragma GCC unroll 1
    for (int64_t lane = 0; lane < kLanes; ++lane) add(lane, values[first + lane]);
  }
  for (; first < count; ++first) add(0, values[first]);
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    range.low = std::min<double>(range.low, low[lane]);
    range.high = std::max<double>(range.high, high[lane]);
    range.least = std::min<double>(range.least, least[lane]);
    range.mean += sum[lane];
  }
}

}  // namespace

ValueRange ScanRange(DType dtype, const void* data, int64_t count, int64_t stride) {
  constexpr int64_t kChunk = 2048;
  ValueRange range;
  std::array<double, kChunk> wide;
  for (int64_t first = 0; first < count; first += kChunk) {
    const int64_t size = std::min(kChunk, count - first);
    if (dtype == DType::kFloat32 && stride == 1) {
      AddToRange(static_cast<const float*>(data) + first, size, range);
    } else {
      LoadElements(dtype, data, first * stride, stride, size, wide.data());
      AddToRange(wide.data(), size, range);
    }
  }
  range.has_nan = std::isnan(range.mean);
  range.mean = range.has_nan ? range.peak() : range.mean / static_cast<double>(std::max<int64_t>(count, 1));
  return range;
}

}  // namespace hb
