// The entry points through which ONNX Runtime runs a fused node, which is what one of our partitions becomes.
#pragma once

#include "ort/api.h"
#include "session/session.h"

namespace hb::ort {

struct Kernel : OrtNodeComputeInfo {
  // `input_indices` and `output_indices` give, for each of the partition's inputs and outputs, its index among the
  // fused node's. An output that the fused node lacks has -1.
  Kernel(Session& owner, Partition& target, std::vector<int> input_indices, std::vector<int> output_indices);

  Session& session;
  Partition& partition;
  std::vector<int> inputs, outputs;
  ProcessStamp origin;
};

// The type, shape and data of a tensor. The result borrows from `value`.
InputTensor ViewOf(const OrtValue* value);

}  // namespace hb::ort
