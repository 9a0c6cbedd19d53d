// The threads of one run. Going through the thread pool for every step would be slow, so a run borrows its threads
// once, and they then share each step's tasks among themselves.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "backends/cpu/plan/bell.h"
#include "qnn/abi/extension.h"

namespace hb::cpu {

// The indices from `begin` up to, but not including, `end`.
struct IndexRange {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
};

// Cuts [0, total) into `parts` nearly equal ranges that begin at multiples of `unit`, and returns the one at `index`.
inline IndexRange Share(int64_t total, int64_t parts, int64_t index, int64_t unit = 1) {
  if (parts == 1) return {0, total};  // In a tiny step, the divisions below would take as long as the work.
  const int64_t units = (total + unit - 1) / unit;
  return {std::min(units * index / parts * unit, total), std::min(units * (index + 1) / parts * unit, total)};
}

// A thread's own state during one Team::For.
struct Worker {
  std::byte* scratch;        // aligned to 64 bytes
  int64_t scratch_tag = -1;  // a task may note here what it left in the scratch, for the thread's next task to reuse

  template <class T = float>
  T* Scratch() const {
    return reinterpret_cast<T*>(scratch);
  }
};

class Team {
 public:
  // The range of tasks that a thread has yet to start. Its begin is in the low 32 bits, and its end in the high ones.
  struct alignas(64) Queue {
    std::atomic<uint64_t> tasks = 0;
  };

  // The team has at most one thread for each queue. `scratch` must hold `scratch_bytes` for each.
  Team(std::span<Queue> queues, std::byte* scratch, size_t scratch_bytes)
      : queues_(queues), scratch_(scratch), scratch_bytes_(scratch_bytes) {}

  // How many threads to size tasks for: those that have come, or that came to an earlier run. It may grow at any time.
  int64_t size() const { return size_.load(std::memory_order_relaxed); }
  // How many tasks a step should make, if they stay efficient. With only one for each thread, all would wait for the
  // slowest core.
  int64_t least_tasks() const { return size() == 1 ? 1 : 3 * size(); }

  // Calls lead() on one thread, while the others wait to help with its calls of For. Rethrows whatever lead() throws.
  // The pool need not run its tasks at the same time, and may be null for a team of one.
  template <class Lead>
  void Assemble(const abi::ThreadPool* pool, const Lead& lead) {
    Assemble(pool, &lead, [](const void* self) { (*static_cast<const Lead*>(self))(); });
  }

  // Calls task(index, worker) for each index below `count`, and returns when all are done. Each thread starts on a
  // range of consecutive indices, which is the same part of every step, so it finds its own last results in its cache.
  // A thread that runs out steals from the ends of the others' ranges. Tasks must not throw, unless there is only one.
  // With `backwards`, each thread has the same range, and starts at its end.
  template <class Task>
  void For(int64_t count, const Task& task, bool backwards = false) {
    const auto call = [](const void* self, int64_t i, Worker& worker) { (*static_cast<const Task*>(self))(i, worker); };
    ForTasks(count, &task, call, backwards);
  }

  // Calls task(range, worker) for ranges that cover `count` items. `cost` is about how many elements an item touches,
  // and keeps the ranges large enough to be worth a task.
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
  void ForTasks(int64_t count, const void* self, TaskFunction function, bool backwards);
  void Work(size_t thread);
  void StandBy(size_t thread);

  std::span<Queue> queues_;
  std::byte* scratch_;
  size_t scratch_bytes_;
  const void* task_ = nullptr;
  TaskFunction function_ = nullptr;
  std::atomic<uint32_t> size_ = 1;
  std::atomic<bool> backwards_ = false;  // a thread that is late for one For may read it while the next is set up
  bool may_spin_ = true;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  Bell finished_;
  alignas(64) std::atomic<int64_t> calls_ = 0;  // how many times For has shared tasks out; -1 once the run is over
  Bell called_;
};

}  // namespace hb::cpu
