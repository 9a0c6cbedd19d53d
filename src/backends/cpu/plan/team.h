// The threads of one run. They are borrowed from the pool once, and then share each step's tasks among themselves.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "qnn/abi/extension.h"

namespace hb::cpu {

struct IndexRange {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
};

// Part `index` of `parts` nearly equal ones, which begin at multiples of `unit`.
inline IndexRange Share(int64_t total, int64_t parts, int64_t index, int64_t unit = 1) {
  const int64_t units = (total + unit - 1) / unit;
  return {std::min(units * index / parts * unit, total), std::min(units * (index + 1) / parts * unit, total)};
}

// A thread's own state during one Team::For.
struct Worker {
  std::byte* scratch;        // aligned to 64 bytes
  int64_t scratch_tag = -1;  // for tasks to note what they left in the scratch

  template <class T = float>
  T* Scratch() const {
    return reinterpret_cast<T*>(scratch);
  }
};

class Team {
 public:
  // The tasks that a thread has yet to start: the first in the low half, and the end in the high half.
  struct alignas(64) Queue {
    std::atomic<uint64_t> tasks = 0;
  };

  // There is a queue and `scratch_bytes` of `scratch` for each thread.
  Team(std::span<Queue> queues, std::byte* scratch, size_t scratch_bytes)
      : queues_(queues), scratch_(scratch), scratch_bytes_(scratch_bytes) {}

  int64_t size() const { return static_cast<int64_t>(queues_.size()); }

  // Calls lead() on one thread while the others stand by for its calls of For. It rethrows what that throws. The pool
  // need not run its tasks at once, and may be null for a team of one.
  template <class Lead>
  void Assemble(const abi::ThreadPool* pool, const Lead& lead) {
    Assemble(pool, &lead, [](const void* self) { (*static_cast<const Lead*>(self))(); });
  }

  // Calls task(index, worker) for each index below `count`. Each thread starts on a stretch of neighbouring indices, in
  // order and in the same place for every step, so that it finds its own results in its cache. A thread that runs out
  // takes from the ends of the others. Tasks must not throw, unless there is only one.
  template <class Task>
  void For(int64_t count, const Task& task) {
    For(count, &task,
        [](const void* self, int64_t i, Worker& worker) { (*static_cast<const Task*>(self))(i, worker); });
  }

  // Calls task(range, worker) for stretches of `count` items, each of which touches about `cost` elements.
  template <class Task>
  void ForRanges(int64_t count, int64_t cost, const Task& task) {
    constexpr int64_t kLeastWork = 8192;
    const int64_t parts =
        size() == 1 ? 1 : std::clamp<int64_t>(count * cost / kLeastWork, 1, std::min(count, 4 * size()));
    For(parts, [&](int64_t i, Worker& worker) { task(Share(count, parts, i), worker); });
  }

 private:
  using TaskFunction = void (*)(const void* self, int64_t index, Worker& worker);

  void Assemble(const abi::ThreadPool* pool, const void* self, void (*lead)(const void*));
  void For(int64_t count, const void* self, TaskFunction function);
  void Work(size_t thread);
  void StandBy(size_t thread);

  std::span<Queue> queues_;
  std::byte* scratch_;
  size_t scratch_bytes_;
  const void* task_ = nullptr;
  TaskFunction function_ = nullptr;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  alignas(64) std::atomic<bool> dismissed_ = false;
};

}  // namespace hb::cpu
