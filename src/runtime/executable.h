// Running a program on the caller's buffers.
#pragma once

#include "device/device.h"
#include "runtime/loaded_stage.h"
#include "runtime/run_args.h"

namespace hb {

struct RunSettings {
  double run_timeout_s;  // for each stage; 0 for no limit
  bool checks_guards;
};

// A tensor of a run has left its bounds. No output has then been written over an input.
struct GuardTripped : InvalidArgument {
  GuardTripped(const std::string& text, std::string tensor, double offender)
      : InvalidArgument(text), what_tripped(std::move(tensor)), value(offender) {}
  std::string what_tripped;  // BoundsCheck::what
  double value;
};

// How one run departs from the usual.
struct RunMode {
  // If set, the run goes on past a tripped guard, and leaves the first one here.
  std::optional<GuardTripped>* tripped = nullptr;
  bool is_profiled = true;
};

// The work of one run.
struct RunWork {
  Work on_backend, all;
};

// A program that is ready to run, on any number of threads.
class Executable {
 public:
  // `name` and `input_names` are for messages. Throws unless the contexts hold the program's graphs.
  Executable(Program program, const StageContexts& contexts, std::string name, std::vector<std::string> input_names,
             RunSettings settings, const Device& device, const Diagnostics& diagnostics);

  // The inputs must fit the program. Where the backend has another element type than the model, they are converted on
  // the way. Throws GuardTripped.
  void Run(const RunArgs& args, const RunMode& mode = {}) const;
  // The guard that the inputs alone would trip, if any. `ranges` are theirs.
  std::optional<GuardTripped> CheckInputs(std::span<const InputTensor> inputs,
                                          std::span<const ValueRange> ranges) const;
  const RunWork& work() const { return work_; }

 private:
  const void* SlotAs(int slot, const void* data, const TensorType& type, bool is_for_backend,
                     std::vector<Blob>& scratch) const;
  void CheckGuards(std::span<const SlotGuard> guards, std::span<void* const> slots,
                   std::span<const ValueRange> input_ranges, const RunMode& mode) const;
  void RunStage(size_t index, std::vector<abi::Tensor>& tensors, const abi::ThreadPool* pool, bool is_profiled) const;

  const Program program_;
  const std::string name_;
  const std::vector<std::string> input_names_;
  const RunSettings settings_;
  const Device& device_;
  const Diagnostics& diagnostics_;
  std::vector<std::shared_ptr<LoadedStage>> stages_;
  std::vector<TensorType> slot_types_;
  std::vector<std::vector<SlotGuard>> guards_;  // of the inputs, and then of each stage's outputs
  RunWork work_;
};

}  // namespace hb
