#include "ort/kernel.h"

#include <thread>

#include "ort/termination.h"

namespace hb::ort {
namespace {

void RunTasks(void* context, void (*task)(void*, size_t), size_t count, void* argument) {
  api->ReleaseStatus(
      api->KernelContext_ParallelFor(static_cast<OrtKernelContext*>(context), task, count, count, argument));
}

void Compute(Kernel& kernel, OrtKernelContext* context) {
  std::vector<InputTensor> inputs;
  inputs.reserve(kernel.inputs.size());
  for (const int index : kernel.inputs) {
    inputs.push_back(ViewOf(Get<const OrtValue*>(api->KernelContext_GetInput, context, index)));
  }
  std::vector<std::shared_ptr<std::byte>> unused;
  const auto output = [&](size_t index, const TensorType& type) -> void* {
    if (kernel.outputs[index] < 0) return unused.emplace_back(Allocate(type.bytes())).get();
    auto* value = Get<OrtValue*>(api->KernelContext_GetOutput, context, kernel.outputs[index], type.shape.data(),
                                 type.shape.size());
    if (Get<size_t>(api->GetTensorSizeInBytes, value) != type.bytes()) {
      Fail<InvalidArgument>("The model declares output {} with another type than {}.", index, ToString(type));
    }
    return Get<void*>(api->GetTensorMutableData, value);
  };
  // The API does not tell the size of the session's thread pool. The number of cores serves as an upper bound, and the
  // backend counts the threads that come.
  static const uint32_t threads = std::max(std::thread::hardware_concurrency(), 1U);
  // A fork does not inherit the pool's threads, so it runs on one.
  const abi::ThreadPool pool{context,
                             RunTasks,
                             kernel.origin.IsInherited() ? 1 : threads,
                             TerminateFlag(),
                             kernel.session.allows_spinning(),
                             &kernel.session.threads_seen};
  kernel.partition.Run({inputs, std::ref(output), &pool});
}

}  // namespace

InputTensor ViewOf(const OrtValue* value) {
  ONNXTensorElementDataType type{};
  const int64_t* dims = nullptr;
  size_t rank = 0;
  Check(api->GetTensorElementTypeAndShapeDataReference(value, &type, &dims, &rank));
  const std::optional<DType> dtype = onnx::ElementInfo(type).dtype;
  if (!dtype) Fail<InvalidArgument>("The type {} is not supported.", onnx::ElementInfo(type).foreign_type);
  return {*dtype, {dims, rank}, Get<const void*>(api->GetTensorData, value)};
}

Kernel::Kernel(Session& owner, Partition& target, std::vector<int> input_indices, std::vector<int> output_indices)
    : OrtNodeComputeInfo{ORT_API_VERSION},
      session(owner),
      partition(target),
      inputs(std::move(input_indices)),
      outputs(std::move(output_indices)) {
  // ONNX Runtime creates its kernels last when it opens a session, after it has freed the fused nodes' weights.
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) {
    *state = nullptr;
    return Guard([&] { static_cast<Kernel*>(self)->session.FinishOpening(); });
  };
  OrtNodeComputeInfo::Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return Guard([&] { ort::Compute(*static_cast<Kernel*>(self), context); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

}  // namespace hb::ort
