// Nodes that are random, or whose shapes the data decides, can cut a model into many partitions. Each costs a compile
// for each shape and a call on each run, which one with hardly any work does not repay.
#pragma once

#include "partition/partitioning.h"

namespace hb {

// In a model that such nodes cut, leaves the lightest partitions of open shapes to ONNX Runtime. The other partitions
// stay as they are.
void LeaveScraps(const onnx::Model& model, Partitioning& partitioning);

}  // namespace hb
