// How a run's threads share tasks. A thread is made slow by holding it until the others have done the rest, so a
// needless wait shows as a failure whatever the machine's load.
#include "backends/cpu/plan/team.h"

#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <thread>
#include <vector>

#include "backends/cpu/ops/float/task_grid.h"

namespace hb::cpu {
namespace {

// False if `condition` has not come true after far longer than any test needs.
bool Eventually(const std::function<bool()>& condition) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!condition() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
  return condition();
}

// A pool of `real` threads that tells of `claimed`. It runs the remaining tasks afterwards, as ONNX Runtime's does.
struct TestPool : abi::ThreadPool {
  TestPool(uint32_t claimed, size_t real_threads) : abi::ThreadPool{this, RunTasks, claimed}, real(real_threads) {}

  static void RunTasks(void* self, void (*task)(void*, size_t), size_t count, void* argument) {
    const size_t real = static_cast<TestPool*>(self)->real;
    std::vector<std::thread> others;
    for (size_t i = 1; i < real; ++i) others.emplace_back(task, argument, i);
    task(argument, 0);
    for (std::thread& other : others) other.join();
    for (size_t i = real; i < count; ++i) task(argument, i);
  }

  void Lead(const std::function<void(Team&)>& lead) const {
    std::vector<Team::Queue> queues(threads);
    Team team(queues, nullptr, 0);
    team.Assemble(this, [&] { lead(team); });
  }

  size_t real;
};

class Teams : public testing::TestWithParam<bool> {
 protected:
  static void Lead(uint32_t claimed, size_t real, const std::function<void(Team&)>& lead) {
    TestPool pool(claimed, real);
    pool.may_spin = GetParam();
    pool.Lead(lead);
  }
};
INSTANTIATE_TEST_SUITE_P(SpinningOrNot, Teams, testing::Bool());

TEST_P(Teams, RunEachTaskOnceBeforeTheNextStep) {
  Lead(5, 3, [](Team& team) {
    std::vector<int> runs(23);
    for (int step = 0; step < 460; ++step) {
      const int count = step % 23 + 1;
      team.For(
          count, [&](int64_t i, Worker&) { ++runs[i]; }, step % 2 == 1);
      for (int i = 0; i < 23; ++i) ASSERT_EQ(std::exchange(runs[i], 0), i < count) << step;
    }
  });
}

TEST_P(Teams, GoBackwardsIfAsked) {
  // A team of one, and one whose second thread never comes and has its tasks stolen.
  for (const auto& [claimed, expected] : {std::pair(1, std::vector<int64_t>{3, 2, 1, 0}), {2, {1, 0, 2, 3}}}) {
    std::vector<int64_t> order;
    const auto note = [&](int64_t i, Worker&) { order.push_back(i); };
    Lead(claimed, 1, [&](Team& team) { team.For(4, note, true); });
    EXPECT_EQ(order, expected);
  }
}

TEST_P(Teams, LeaveASlowThreadOnlyTheTaskThatItHolds) {
  constexpr int kTasks = 12;
  Lead(3, 3, [](Team& team) {
    for (int slow = 0; slow < kTasks; ++slow) {
      std::atomic<int> done = 0;
      team.For(kTasks, [&](int64_t i, Worker&) {
        EXPECT_TRUE(i != slow || Eventually([&] { return done == kTasks - 1; }));
        ++done;
      });
    }
  });
}

// The ranges of all threads but two belong to threads that never come.
TEST_P(Teams, ShareTheRangesOfAbsentThreads) {
  Lead(8, 2, [](Team& team) {
    std::atomic<int> begun = 0;
    team.For(8, [&](int64_t, Worker&) {
      const int pair_end = begun++ / 2 * 2 + 2;
      EXPECT_TRUE(Eventually([&] { return begun >= pair_end; }));
    });
  });
}

TEST(Team, SizesTasksByTheThreadsThatCome) {
  for (const int real : {1, 3}) {
    std::atomic<uint32_t> most_seen = 0;
    TestPool pool(16, real);
    pool.most_seen = &most_seen;
    pool.Lead([&](Team& team) { EXPECT_TRUE(Eventually([&] { return team.size() == real; })); });
    EXPECT_EQ(most_seen, real);
    // A later run counts on them from its first step, although they may be late.
    pool.real = 1;
    pool.Lead([&](Team& team) { EXPECT_EQ(team.size(), real); });
  }
}

TEST(Team, GetsSeveralTasksOfAProductForEachThread) {
  const Machine machine = MachineFor(ChosenIsa());
  for (const uint32_t threads : {2, 6, 8}) {
    TestPool(threads, 1).Lead([&](Team& team) {
      const backend::RunRequest request{};
      const cpu::Run run{machine, team, request, nullptr, nullptr};
      // The strips alone would give each thread one task.
      EXPECT_GE(TaskGrid(run, 96, threads, 384).tasks(), 3 * threads);
    });
  }
}

TEST(Team, GetsEachPartOfAProductOnce) {
  const Machine machine = MachineFor(ChosenIsa());
  for (const uint32_t threads : {1, 2, 3, 5}) {
    TestPool(threads, 1).Lead([&](Team& team) {
      const backend::RunRequest request{};
      const cpu::Run run{machine, team, request, nullptr, nullptr};
      for (const int64_t rows : {1, 13, 64, 128, 264, 265, 700}) {
        for (int64_t strips = 1; strips < 40; ++strips) {
          const TaskGrid grid(run, rows, strips, 576);
          std::vector<int> visits(rows * strips);
          for (int64_t index = 0; index < grid.tasks(); ++index) {
            const TaskGrid::Task task = grid[index];
            EXPECT_LE(task.rows.size(), TaskGrid::kMostRows);
            for (int64_t row = task.rows.begin; row < task.rows.end; ++row) ++visits.at(task.strip * rows + row);
          }
          EXPECT_EQ(visits, std::vector<int>(rows * strips, 1)) << threads << " threads, " << rows << " x " << strips;
        }
      }
    });
  }
}

TEST(Bell, AThreadThatMayNotSpinSleepsAtOnce) {
  for (const bool may_spin : {false, true}) {
    Bell bell;
    std::atomic<int> looks = 0;
    std::atomic<bool> is_ready = false;
    std::thread waiter([&] {
      bell.WaitUntil(may_spin, [&] {
        ++looks;
        return is_ready.load();
      });
    });
    EXPECT_TRUE(Eventually([&] { return bell.sleepers() == 1; }));
    EXPECT_EQ(looks > 10, may_spin) << looks;
    is_ready = true;
    bell.Ring();
    waiter.join();
  }
}

}  // namespace
}  // namespace hb::cpu
