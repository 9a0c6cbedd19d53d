// A graph as buffers and kernel launches, before any has a place on the device.
#pragma once

#include <array>

#include "backends/common/weight_cache.h"
#include "backends/opencl/device.h"
#include "backends/opencl/view.h"
#include "ir/graph.h"

namespace hb::opencl {

// What an engine's plans are made for and share.
struct Target {
  std::shared_ptr<Device> device;
  DeviceInfo info;
  bool half_precision = false;
  Path cache_folder;
  backend::WeightCache weights;
};

struct Buffer {
  size_t bytes = 0;
  std::shared_ptr<const Owned<cl_mem>> constant;  // else it lives in the workspace,
  int first = -1, last = -1;                      //   during these steps
};

// A pointer and its `_at`, as kernels/access.cl describes them.
struct Operand {
  int buffer;
  int element_size;
  std::array<cl_int, 4> at;
};

// An argument that is passed by value.
struct Number {
  std::array<std::byte, 16> bytes;
  size_t size;
};

// The arguments are the table, the status if the step can fail, the operands, and the numbers.
struct Step {
  std::string_view family;
  const Program* program = nullptr;
  size_t items = 0, group = 1;
  bool can_fail = false;
  std::vector<Operand> operands;
  std::vector<Number> numbers;
  Origins origins;
};

// An input or output of the graph. Its view is dense.
struct Port {
  int index;
  View view;
};

struct Schedule {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Port> inputs, outputs;
  std::vector<std::array<cl_int, 2>> table{{0, 0}};  // sizes and strides that do not fit an argument
};

// Throws Unsupported unless the device can hold such a tensor.
void ExpectStorable(const TensorType& type, const DeviceInfo& device);

// `graph` must be prepared.
Schedule MakeSchedule(Graph& graph, Target& target);

}  // namespace hb::opencl
