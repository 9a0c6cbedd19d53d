#include "backends/cpu/plan.h"

#include <chrono>

#include "base/pages.h"

namespace hb::cpu {
namespace {

void RunTimed(const CpuPlan& plan, const Run& run) {
  size_t origin = 0;
  // Rounding errors are carried along, so that many short steps still add up.
  std::chrono::steady_clock::duration taken{};
  for (const Step& step : plan.steps) {
    const auto began = std::chrono::steady_clock::now();
    step.run(run);
    taken += std::chrono::steady_clock::now() - began;
    backend::StepTime time{step.kernel, static_cast<uint64_t>(taken / std::chrono::microseconds(1))};
    taken %= std::chrono::microseconds(1);
    for (; origin < step.origins_end; ++origin)
      time.label.append("\n").append((*plan.origin_names)[plan.origins[origin]]);
    run.request.times->push_back(std::move(time));
  }
}

}  // namespace

Workspaces::Space Workspaces::Take(size_t bytes) {
  Space space;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    space = std::move(idle_.back());
    idle_.pop_back();
  }
  if (space.bytes >= bytes) return space;
  // A language model asks for a little more on every token. Pages that are never touched cost nothing.
  bytes = std::max(bytes, space.bytes + space.bytes / 2);
  space = {};
  return {AllocatePages(bytes), bytes};
}

void Workspaces::Return(Space space) {
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(space));
}

void CpuPlan::Run(const backend::RunRequest& request) const {
  const size_t threads = wants_threads && request.pool ? std::max<size_t>(request.pool->threads, 1) : 1;
  Workspaces::Space space = workspaces.Take(arena_bytes + threads * (sizeof(Team::Queue) + scratch_bytes));
  auto* queues = reinterpret_cast<Team::Queue*>(space.memory.get());
  std::uninitialized_default_construct_n(queues, threads);
  auto* scratch = reinterpret_cast<std::byte*>(queues + threads);
  Team team({queues, threads}, scratch, scratch_bytes);
  const cpu::Run run{machine, team, request, buffers.data(), scratch + threads * scratch_bytes};
  team.Assemble(request.pool, [&] {
    if (request.times) return RunTimed(*this, run);
    for (const Step& step : steps) step.run(run);
  });
  workspaces.Return(std::move(space));
}

}  // namespace hb::cpu
