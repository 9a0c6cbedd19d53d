// A graph as compiled for the CPU: a list of steps, and the buffers that they work on.
#pragma once

#include <functional>

#include "backends/common/engine.h"
#include "backends/cpu/kernels/machine.h"
#include "backends/cpu/plan/team.h"
#include "backends/cpu/plan/view.h"
#include "backends/cpu/plan/workspaces.h"

namespace hb::cpu {

// Where a buffer is. Only a constant has an address before a run begins.
struct Buffer {
  enum MemorySpace { kArena, kInput, kOutput, kConstant } space;
  size_t location = 0;  // the offset in the arena, or the index of the input or output
  const void* constant = nullptr;
};

// Rows of a matrix in memory. `data` points to row `first`, so a piece of a matrix can keep the row numbers of the
// whole.
template <class T = float>
struct StridedRows {
  T* data;
  int64_t stride, first = 0;

  T* operator[](int64_t row) const { return data + (row - first) * stride; }
};

// The state of one run, which each step is given.
struct Run {
  const Machine& machine;
  Team& team;
  const backend::RunRequest& request;
  const Buffer* buffers;
  std::byte* arena;
  // Set in every other round of a loop. A layer then reads its weights from the end, which the round before left in the
  // cache. Reading in the same order each time would find none there, if they do not all fit.
  bool backwards = false;

  // The address of `ref` in this run, or null for a null reference.
  template <class T = float>
  T* Get(Ref ref) const {
    if (!ref) return nullptr;
    const Buffer& buffer = buffers[ref.buffer];
    const void* start = buffer.space == Buffer::kArena      ? arena + buffer.location
                        : buffer.space == Buffer::kConstant ? buffer.constant
                        : buffer.space == Buffer::kInput    ? request.inputs[buffer.location]
                                                            : request.outputs[buffer.location];
    return reinterpret_cast<T*>(static_cast<std::byte*>(const_cast<void*>(start)) + ref.offset);
  }
  template <class T = float>
  StridedRows<T> Get(const Matrix& matrix) const {
    return {Get<T>(matrix.at), matrix.stride};
  }
};

// The work of one step. Several runs may share it, so it must change nothing but its buffers. It should not allocate.
using StepFunction = std::function<void(const Run& run)>;

struct CpuStep {
  const char* kernel;
  StepFunction run;
  size_t origins_end;  // the end of its nodes in CpuPlan::origins, where the next step's begin
};

struct CpuPlan : backend::Plan {
  explicit CpuPlan(const Machine& target) : machine(target) {}
  void Run(const backend::RunRequest& request) const override;
  // Runs the steps in memory and on threads that the caller has set up. Throws if the run is asked to terminate.
  void RunSteps(const cpu::Run& run) const;

  const Machine& machine;
  std::optional<Workspaces::Lease> workspaces;  // empty for a loop's body, which works in the outer plan's memory
  std::vector<CpuStep> steps;
  std::vector<Buffer> buffers;
  std::vector<std::shared_ptr<const void>> constants;
  size_t arena_bytes = 0, scratch_bytes = 0;  // multiples of 64; the scratch is one thread's
  bool wants_threads = false;
  // For profiles: the QNN nodes of each step in turn, as indices into `origin_names`.
  std::vector<int> origins;
  std::shared_ptr<const std::vector<std::string>> origin_names;
};

}  // namespace hb::cpu
