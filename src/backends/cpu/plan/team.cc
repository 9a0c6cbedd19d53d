#include "backends/cpu/plan/team.h"

#include <hwy/cache_control.h>

#include <chrono>
#include <exception>
#include <thread>

namespace hb::cpu {
namespace {

constexpr uint64_t kEndUnit = uint64_t{1} << 32;

bool HasTasks(uint64_t tasks) { return tasks % kEndUnit < tasks / kEndUnit; }

enum class QueueEnd { kFront, kBack };

// Takes one task from an end of the queue, and returns its index, or -1 if the queue is empty.
int64_t Take(Team::Queue& queue, QueueEnd end) {
  const bool from_front = end == QueueEnd::kFront;
  for (uint64_t tasks = queue.tasks.load(std::memory_order_relaxed); HasTasks(tasks);) {
    if (queue.tasks.compare_exchange_weak(tasks, from_front ? tasks + 1 : tasks - kEndUnit,
                                          std::memory_order_acquire)) {
      return static_cast<int64_t>(from_front ? tasks % kEndUnit : tasks / kEndUnit - 1);
    }
  }
  return -1;
}

// Spins, then yields, then sleeps until ready(). Most waits last microseconds. A longer one means a serial step, or
// that a thread of the team has lost its core, and spinning would only make that worse.
void WaitUntil(auto ready) {
  constexpr int kSpins = 2000, kYields = 2000;
  for (int64_t tries = 0; !ready(); ++tries) {
    if (tries < kSpins) {
      hwy::Pause();
    } else if (tries < kSpins + kYields) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
}

}  // namespace

void Team::Assemble(const abi::ThreadPool* pool, const void* self, void (*lead)(const void*)) {
  if (size() == 1) return lead(self);
  std::atomic<size_t> arrivals = 0;
  std::exception_ptr failure;
  // The pool may start its threads late or one after another. So the first to arrive leads, and can do all the work
  // alone. Nobody then waits for a thread that never comes.
  auto join = [&] {
    if (const size_t thread = arrivals++; thread > 0) return StandBy(thread);
    try {
      lead(self);
    } catch (...) {
      failure = std::current_exception();
    }
    dismissed_ = true;
  };
  const auto task = [](void* argument, size_t) { (*static_cast<decltype(join)*>(argument))(); };
  pool->run(pool->self, task, queues_.size(), &join);
  if (failure) std::rethrow_exception(failure);
}

void Team::For(int64_t count, const void* self, TaskFunction function) {
  if (count <= 1 || size() == 1) {
    Worker worker{scratch_};
    for (int64_t i = 0; i < count; ++i) function(self, i, worker);
    return;
  }
  task_ = self;
  function_ = function;
  unfinished_.store(count, std::memory_order_relaxed);
  for (int64_t parts = std::min(count, size()), thread = parts - 1; thread >= 0; --thread) {
    const IndexRange share = Share(count, parts, thread);
    queues_[thread].tasks.store(share.begin + share.end * kEndUnit, std::memory_order_release);
  }
  Work(0);
  WaitUntil([&] { return unfinished_.load(std::memory_order_acquire) == 0; });
}

// Runs this thread's tasks, and then steals from the others. The leader cannot start another For until the tasks taken
// here are reported as done, so they all belong to one For and can share a Worker.
void Team::Work(size_t thread) {
  Worker worker{scratch_ + thread * scratch_bytes_};
  int64_t done = 0;
  for (size_t distance = 0; distance < queues_.size(); ++distance) {
    Queue& queue = queues_[(thread + distance) % queues_.size()];
    const QueueEnd end = distance == 0 ? QueueEnd::kFront : QueueEnd::kBack;
    for (int64_t i = 0; (i = Take(queue, end)) >= 0; ++done) function_(task_, i, worker);
  }
  if (done > 0) unfinished_.fetch_sub(done, std::memory_order_release);
}

void Team::StandBy(size_t thread) {
  const auto called = [&] { return HasTasks(queues_[thread].tasks.load(std::memory_order_relaxed)); };
  while (!dismissed_) {
    WaitUntil([&] { return called() || dismissed_.load(std::memory_order_relaxed); });
    Work(thread);
  }
}

}  // namespace hb::cpu
