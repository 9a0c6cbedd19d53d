// A context model can hold only the graphs whose shapes are known when it is made. The other nodes stay in it as ONNX
// nodes, and the session that loads it takes them as it takes any model's.
#pragma once

#include <functional>

#include "partition/partitioning.h"

namespace hb {

// Takes out of the partitions the nodes that depend on an entering value for which `is_known` is false, with those
// that only serve them. What remains of a partition reads no other values than it did.
void LeaveWhatIsNotKnownAhead(const onnx::Model& model, const std::function<bool(const onnx::ValueInfo&)>& is_known,
                              Partitioning& partitioning);

}  // namespace hb
