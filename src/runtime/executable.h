// Running a program on the caller's buffers.
#pragma once

#include "device/device.h"
#include "runtime/loaded_stage.h"
#include "runtime/run_args.h"

namespace hb {

struct RunSettings {
  double run_timeout_s;  // for each stage; 0 for no limit
};

// A program that is ready to run, on any number of threads.
class Executable {
 public:
  // `name` and `input_names` are for messages. Throws unless the contexts hold the program's graphs.
  Executable(Program program, const StageContexts& contexts, std::string name, std::vector<std::string> input_names,
             RunSettings settings, const Device& device, const Diagnostics& diagnostics);

  // The inputs must fit the program. Where the backend has another element type than the model, they are converted on
  // the way.
  void Run(const RunArgs& args) const;

 private:
  const void* InputAs(size_t index, const InputTensor& input, DType dtype, std::vector<Blob>& scratch) const;
  void RunStage(size_t index, std::vector<abi::Tensor>& tensors, const abi::ThreadPool* pool) const;

  const Program program_;
  const std::string name_;
  const std::vector<std::string> input_names_;
  const RunSettings settings_;
  const Device& device_;
  const Diagnostics& diagnostics_;
  std::vector<std::shared_ptr<LoadedStage>> stages_;
  std::vector<DType> slot_types_;
};

}  // namespace hb
