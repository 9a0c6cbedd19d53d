// The tensors of one run of a partition, free of ONNX Runtime's types.
#pragma once

#include <functional>

#include "ir/range.h"
#include "program/program.h"

namespace hb {

// It borrows its shape and its data.
struct InputTensor {
  DType dtype;
  std::span<const int64_t> shape;
  const void* data;

  TensorType type() const { return {dtype, {shape.begin(), shape.end()}}; }
};

struct RunArgs {
  std::span<const InputTensor> inputs;
  // Allocates an output. It is called once for each.
  std::function<void*(size_t index, const TensorType& type)> output;
  const abi::ThreadPool* pool = nullptr;
  std::span<const ValueRange> ranges = {};  // of the inputs, if they have been scanned already
};

// Runs a partition, by whatever means. Several threads may call it at once.
using RunFunction = std::function<void(const RunArgs& args)>;

// Whether `inputs` are what a program was compiled for.
bool Fit(std::span<const InputTensor> inputs, const InputSpecs& compiled_for);

// With IO binding, an output may be the buffer of an input.
bool OverlapsAnInput(std::span<const InputTensor> inputs, const void* output, size_t bytes);

// An output that is not ONNX Runtime's to allocate.
struct HeldTensor {
  TensorType type;
  std::vector<std::byte> bytes;
};
using HeldOutputs = std::map<size_t, HeldTensor>;
// For a run that leaves its outputs in `outputs`.
RunArgs RunArgsInto(std::span<const InputTensor> inputs, HeldOutputs& outputs, const abi::ThreadPool* pool);

}  // namespace hb
