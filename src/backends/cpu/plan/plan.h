// A compiled graph: steps in order, and the places of their buffers.
#pragma once

#include <functional>

#include "backends/common/engine.h"
#include "backends/cpu/kernels/machine.h"
#include "backends/cpu/plan/team.h"
#include "backends/cpu/plan/view.h"
#include "backends/cpu/plan/workspaces.h"

namespace hb::cpu {

struct Buffer {
  enum MemorySpace { kArena, kInput, kOutput, kConstant } space;
  size_t location = 0;  // the offset in the arena, or the index of the input or output
  const void* constant = nullptr;
};

// Rows of a matrix in memory. Those before `first` are not there.
template <class T = float>
struct StridedRows {
  T* data;
  int64_t stride, first = 0;

  T* operator[](int64_t row) const { return data + (row - first) * stride; }
};

// What a step sees.
struct Run {
  const Machine& machine;
  Team& team;
  const backend::RunRequest& request;
  const Buffer* buffers;
  std::byte* arena;

  // Null for a null reference.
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

// It changes nothing but its buffers, so that several runs can share it, and it allocates nothing.
using StepFunction = std::function<void(const Run& run)>;

struct CpuStep {
  const char* kernel;
  StepFunction run;
  size_t origins_end;  // in CpuPlan::origins, where the next step's begin
};

struct CpuPlan : backend::Plan {
  explicit CpuPlan(const Machine& target) : machine(target) {}
  void Run(const backend::RunRequest& request) const override;
  // Throws if the caller has asked for the run to end.
  void RunSteps(const cpu::Run& run) const;

  const Machine& machine;
  std::optional<Workspaces::Lease> workspaces;  // null for the body of a loop, which works in its holder's memory
  std::vector<CpuStep> steps;
  std::vector<Buffer> buffers;
  std::vector<std::shared_ptr<const void>> constants;
  size_t arena_bytes = 0, scratch_bytes = 0;  // multiples of 64; the scratch is one thread's
  bool wants_threads = false;
  std::vector<int> origins;
  std::shared_ptr<const std::vector<std::string>> origin_names;
};

}  // namespace hb::cpu
