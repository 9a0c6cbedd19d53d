#include "backends/cpu/plan/plan.h"

#include <chrono>

#include "base/error.h"

namespace hb::cpu {
namespace {

void RunStep(const CpuStep& step, const Run& run) {
  const abi::ThreadPool* pool = run.request.pool;
  if (pool && pool->terminate && pool->terminate->load(std::memory_order_relaxed)) Fail("the run was terminated");
  step.run(run);
}

void RunTimed(const CpuPlan& plan, const Run& run) {
  size_t origin = 0;
  // A profile counts whole microseconds. Each step's remainder is carried to the next, so that short steps still add
  // up.
  std::chrono::steady_clock::duration taken{};
  for (const CpuStep& step : plan.steps) {
    const auto began = std::chrono::steady_clock::now();
    RunStep(step, run);
    taken += std::chrono::steady_clock::now() - began;
    backend::StepTime time{step.kernel, static_cast<uint64_t>(taken / std::chrono::microseconds(1))};
    taken %= std::chrono::microseconds(1);
    for (; origin < step.origins_end; ++origin)
      time.label.append("\n").append((*plan.origin_names)[plan.origins[origin]]);
    run.request.times->push_back(std::move(time));
  }
}

}  // namespace

void CpuPlan::RunSteps(const cpu::Run& run) const {
  for (const CpuStep& step : steps) RunStep(step, run);
}

void CpuPlan::Run(const backend::RunRequest& request) const {
  const size_t threads = wants_threads && request.pool ? std::max<size_t>(request.pool->threads, 1) : 1;
  Workspaces::WorkMemory space = workspaces->Take(arena_bytes + threads * (sizeof(Team::Queue) + scratch_bytes));
  auto* queues = reinterpret_cast<Team::Queue*>(space.memory.get());
  std::uninitialized_default_construct_n(queues, threads);
  auto* scratch = reinterpret_cast<std::byte*>(queues + threads);
  Team team({queues, threads}, scratch, scratch_bytes);
  const cpu::Run run{machine, team, request, buffers.data(), scratch + threads * scratch_bytes};
  team.Assemble(request.pool, [&] {
    if (request.times) return RunTimed(*this, run);
    RunSteps(run);
  });
  workspaces->Return(std::move(space));
}

}  // namespace hb::cpu
