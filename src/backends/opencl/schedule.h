// A graph as buffers and kernel launches, before any has a place on the device.
#pragma once

#include <array>

#include "backends/common/weight_cache.h"
#include "backends/opencl/device.h"
#include "backends/opencl/view.h"
#include "ir/graph.h"

namespace hb::opencl {

// What an engine's plans are made for and share.
struct ClTarget {
  std::shared_ptr<ClDevice> device;
  DeviceInfo info;
  bool uses_fp16 = false;
  Path cache_folder;
  backend::WeightCache weights;
};

struct DeviceBuffer {
  size_t bytes = 0;
  std::shared_ptr<const ClOwned<cl_mem>> constant;  // else it lives in the workspace,
  int first = -1, last = -1;                        //   during these steps
};

// A pointer and its `_at`, as kernels/access.cl describes them.
struct KernelOperand {
  int buffer;
  int element_size;
  std::array<cl_int, 4> at;
};

// An argument that is passed by value.
struct ValueArgument {
  std::array<std::byte, 16> bytes;
  size_t size;
};

// The arguments are the table, the status if the step can fail, the operands, and the numbers.
struct KernelStep {
  std::string_view family;
  const ClProgram* program = nullptr;
  size_t items = 0, group_size = 1;
  bool can_fail = false;
  std::vector<KernelOperand> operands;
  std::vector<ValueArgument> numbers;
  Origins origins;
};

// An input or output of the graph. Its view is dense.
struct HostPort {
  int index;
  DeviceView view;
};

struct Schedule {
  std::vector<DeviceBuffer> buffers;
  std::vector<KernelStep> steps;
  std::vector<HostPort> inputs, outputs;
  std::vector<std::array<cl_int, 2>> table{{0, 0}};  // sizes and strides that do not fit an argument
};

// Throws Unsupported unless the device can hold such a tensor.
void ExpectStorable(const TensorType& type, const DeviceInfo& device);

// `graph` must be prepared.
Schedule MakeSchedule(Graph& graph, ClTarget& target);

}  // namespace hb::opencl
