// A fused node's entry points.
#pragma once

#include "ort/api.h"
#include "session/partition.h"

namespace hb::ort {

struct Kernel : OrtNodeComputeInfo {
  // The places among the fused node's inputs and outputs of the partition's own. An output may have none: -1.
  Kernel(Partition& target, std::vector<int> input_places, std::vector<int> output_places);

  Partition& partition;
  std::vector<int> inputs, outputs;
  ProcessStamp origin;
};

// It borrows from `value`, a tensor.
InputTensor ViewOf(const OrtValue* value);

}  // namespace hb::ort
