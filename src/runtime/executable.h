#pragma once

#include <atomic>
#include <deque>

#include "program/program.h"
#include "qnn/codec/tensor.h"

namespace hb {

struct Setup;

struct InputTensor {
  DType dtype;
  std::span<const int64_t> shape;
  const void* data;
};

// The tensors of one run.
struct RunArgs {
  std::span<const InputTensor> inputs;
  // Allocates an output. Called once for each.
  std::function<void*(size_t index, const TensorType& type)> output;
  const abi::ThreadPool* pool = nullptr;
};

using RunFunction = std::function<void(const RunArgs& args)>;

// Whether `inputs` are what a program was compiled for.
bool Fit(std::span<const InputTensor> inputs, const InputSpecs& compiled_for);

// A program that is ready to run, on any number of threads.
class Executable {
 public:
  // `name` and `input_names` are for messages. Throws unless the contexts hold the program's graphs.
  Executable(Setup& setup, std::string name, std::vector<std::string> input_names, Program program,
             const std::shared_ptr<qnn::Context>& context, const std::shared_ptr<qnn::Context>& cpu_context);

  void Run(const RunArgs& args) const;

  const Program program;

  // A stage's QNN graph. A run that passes its deadline keeps this alive.
  struct Loaded {
    std::shared_ptr<qnn::Context> context;
    std::string graph;
    std::deque<qnn::OwnedTensor> descriptions;
    std::atomic<bool> is_stuck = false;
  };

 private:
  const void* InputAs(size_t index, const InputTensor& input, DType dtype, std::vector<Blob>& scratch) const;
  void RunStage(size_t index, std::vector<abi::Tensor>& tensors, const abi::ThreadPool* pool) const;

  Setup& setup_;
  std::string name_;
  std::vector<std::string> input_names_;
  std::vector<std::shared_ptr<Loaded>> stages_;
  std::vector<DType> slot_types_;
};

}  // namespace hb
