// A schedule is a graph as buffers and kernel launches, before the buffers have memory. plan.h makes it runnable.
#pragma once

#include <array>

#include "backends/common/weight_cache.h"
#include "backends/opencl/device.h"
#include "backends/opencl/view.h"
#include "ir/graph.h"

namespace hb::opencl {

// The device and the settings that an engine compiles for, with the weights that its plans share.
struct ClTarget {
  std::shared_ptr<ClDevice> device;
  DeviceInfo info;
  bool uses_fp16 = false;
  Path cache_folder;
  backend::WeightCache weights;
};

struct DeviceBuffer {
  size_t bytes = 0;
  std::shared_ptr<const ClOwned<cl_mem>> constant;  // if null, the buffer is in the workspace
  int first = -1, last = -1;                        // the first and the last step that need it
};

// A tensor argument: a buffer, and the `_at` that kernels/access.cl describes.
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

// One kernel launch. Its arguments are the schedule's table, the status if it can fail, the operands, and the numbers.
struct KernelStep {
  std::string_view family;
  const ClProgram* program = nullptr;
  size_t items = 0, group_size = 1;
  bool can_fail = false;
  std::vector<KernelOperand> operands;
  std::vector<ValueArgument> numbers;
  Origins origins;
};

// An input or an output of the graph, which a run transfers. Its view is dense.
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

// Fuses the nodes of a graph that has been through Prepare, and builds the program for each launch. Throws Unsupported,
// naming the node, if the device cannot run one.
Schedule MakeSchedule(Graph& graph, ClTarget& target);

}  // namespace hb::opencl
