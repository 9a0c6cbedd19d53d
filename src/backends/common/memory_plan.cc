#include "backends/common/memory_plan.h"

#include <algorithm>
#include <map>
#include <memory_resource>
#include <queue>
#include <set>

namespace hb::backend {
namespace {

// A best-fit allocator that hands out offsets in an arena. The arena grows when no free gap is large enough.
class Heap {
 public:
  size_t size() const { return size_; }

  size_t Take(size_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit != by_size_.end()) {
      const auto [length, offset] = *fit;
      Remove(offset, length);
      if (length > bytes) Insert(offset + bytes, length - bytes);
      return offset;
    }
    size_t offset = size_;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == size_) {
      offset = by_offset_.rbegin()->first;
      Remove(offset, size_ - offset);
    }
    size_ = offset + bytes;
    return offset;
  }

  void Release(size_t offset, size_t bytes) {
    if (const auto after = by_offset_.find(offset + bytes); after != by_offset_.end()) {
      bytes += after->second;
      Remove(after->first, after->second);
    }
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      const auto [start, length] = *--before;
      if (start + length == offset) {
        Remove(start, length);
        offset = start;
        bytes += length;
      }
    }
    Insert(offset, bytes);
  }

 private:
  void Insert(size_t offset, size_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }
  void Remove(size_t offset, size_t bytes) {
    by_offset_.erase(offset);
    by_size_.erase({bytes, offset});
  }

  std::pmr::monotonic_buffer_resource nodes_;
  std::pmr::map<size_t, size_t> by_offset_{&nodes_};
  std::pmr::set<std::pair<size_t, size_t>> by_size_{&nodes_};
  size_t size_ = 0;
};

}  // namespace

MemoryPlan PlanMemory(std::span<const Lifetime> buffers, size_t alignment) {
  std::vector<std::pair<int, int>> births(buffers.size());  // the first step and the index of each buffer
  for (size_t i = 0; i < buffers.size(); ++i) births[i] = {buffers[i].first, static_cast<int>(i)};
  std::sort(births.begin(), births.end());

  MemoryPlan plan{std::vector<size_t>(buffers.size())};
  std::vector<size_t> held(buffers.size());
  std::priority_queue<std::pair<int, int>, std::vector<std::pair<int, int>>, std::greater<>> deaths;
  Heap heap;
  for (const auto& [step, index] : births) {
    for (; !deaths.empty() && deaths.top().first < step; deaths.pop()) {
      const int dead = deaths.top().second;
      if (held[dead] > 0) heap.Release(plan.offsets[dead], held[dead]);
    }
    const Lifetime& buffer = buffers[index];
    const size_t bytes = (std::max<size_t>(buffer.bytes, 1) + alignment - 1) / alignment * alignment;
    const int old = buffer.may_replace;
    if (old >= 0 && buffers[old].last == step && held[old] >= bytes) {
      plan.offsets[index] = plan.offsets[old];
      std::swap(held[index], held[old]);
    } else {
      plan.offsets[index] = heap.Take(bytes);
      held[index] = bytes;
    }
    deaths.emplace(buffer.last, index);
  }
  plan.bytes = heap.size();
  return plan;
}

}  // namespace hb::backend
