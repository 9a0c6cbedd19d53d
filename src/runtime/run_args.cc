#include "runtime/run_args.h"

namespace hb {

bool Fit(std::span<const InputTensor> inputs, const InputSpecs& compiled_for) {
  const auto fits = [](const InputTensor& input, const InputSpec& wanted) {
    return input.dtype == wanted.type.dtype && std::ranges::equal(input.shape, wanted.type.shape) &&
           (!wanted.value || wanted.value->empty() ||
            std::memcmp(input.data, wanted.value->data(), wanted.value->size()) == 0);
  };
  return std::ranges::equal(inputs, compiled_for, fits);
}

bool OverlapsAnInput(std::span<const InputTensor> inputs, const void* output, size_t bytes) {
  const auto begin = reinterpret_cast<uintptr_t>(output);
  return std::ranges::any_of(inputs, [&](const InputTensor& input) {
    const auto start = reinterpret_cast<uintptr_t>(input.data);
    size_t size = SizeOf(input.dtype);
    for (const int64_t dim : input.shape) size *= dim;
    return start < begin + bytes && begin < start + size;
  });
}

RunArgs RunArgsInto(std::span<const InputTensor> inputs, HeldOutputs& outputs, const abi::ThreadPool* pool) {
  const auto allocate = [&outputs](size_t index, const TensorType& type) {
    return (outputs[index] = {type, std::vector<std::byte>(type.bytes())}).bytes.data();
  };
  return {inputs, allocate, pool};
}

}  // namespace hb
