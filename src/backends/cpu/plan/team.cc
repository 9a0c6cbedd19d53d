#include "backends/cpu/plan/team.h"

#include <exception>

namespace hb::cpu {
namespace {

constexpr uint64_t kEndUnit = uint64_t{1} << 32;
constexpr int64_t kDismissed = -1;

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

void RaiseTo(std::atomic<uint32_t>& most, uint32_t value) {
  for (uint32_t known = most; known < value && !most.compare_exchange_weak(known, value);) {
  }
}

}  // namespace

void Team::Assemble(const abi::ThreadPool* pool, const void* self, void (*lead)(const void*)) {
  const auto most = static_cast<uint32_t>(queues_.size());
  if (most == 1) return lead(self);
  size_ = pool->most_seen ? std::clamp<uint32_t>(*pool->most_seen, 1, most) : most;
  may_spin_ = pool->may_spin;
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
    calls_ = kDismissed;
    called_.Ring();
  };
  const auto task = [](void* argument, size_t) { (*static_cast<decltype(join)*>(argument))(); };
  pool->run(pool->self, task, most, &join);
  if (pool->most_seen) RaiseTo(*pool->most_seen, size_);
  if (failure) std::rethrow_exception(failure);
}

void Team::ForTasks(int64_t count, const void* self, TaskFunction function, bool backwards) {
  if (count <= 1 || size() == 1) {
    Worker worker{scratch_};
    for (int64_t i = 0; i < count; ++i) function(self, backwards ? count - 1 - i : i, worker);
    return;
  }
  task_ = self;
  function_ = function;
  backwards_.store(backwards, std::memory_order_relaxed);
  unfinished_.store(count, std::memory_order_relaxed);
  for (int64_t parts = std::min(count, size()), thread = parts - 1; thread >= 0; --thread) {
    const IndexRange share = Share(count, parts, thread);
    queues_[thread].tasks.store(share.begin + share.end * kEndUnit, std::memory_order_release);
  }
  ++calls_;
  called_.Ring();
  Work(0);
  finished_.WaitUntil(may_spin_, [&] { return unfinished_ == 0; });
}

// Runs this thread's tasks, and then steals from the others. The leader cannot start another For until the tasks taken
// here are reported as done, so they all belong to one For and can share a Worker.
void Team::Work(size_t thread) {
  Worker worker{scratch_ + thread * scratch_bytes_};
  int64_t done = 0;
  for (size_t distance = 0, threads = size(); distance < threads; ++distance) {
    Queue& queue = queues_[(thread + distance) % threads];
    const QueueEnd end =
        (distance == 0) != backwards_.load(std::memory_order_relaxed) ? QueueEnd::kFront : QueueEnd::kBack;
    for (int64_t i = 0; (i = Take(queue, end)) >= 0; ++done) function_(task_, i, worker);
  }
  if (done > 0 && (unfinished_ -= done) == 0) finished_.Ring();
}

// Every call wakes every thread, whether or not it got a range, since the owner of a range may have lost its core.
void Team::StandBy(size_t thread) {
  int64_t call = calls_;
  if (call != kDismissed) RaiseTo(size_, thread + 1);
  for (; call != kDismissed; call = calls_) {
    Work(thread);
    called_.WaitUntil(may_spin_, [&] { return calls_ != call; });
  }
}

}  // namespace hb::cpu
