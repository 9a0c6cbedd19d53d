// The nodes that the user keeps on ONNX Runtime's CPU provider, with the options op_affinity and keep_on_cpu.
#pragma once

#include "base/diagnostics.h"
#include "partition/support.h"

namespace hb {

// Adds their refusals, and warns of each name that matches no node. Throws InvalidArgument for a bad op_affinity file.
void ApplyAffinity(const onnx::Model& model, const Target& target, const PartitionSettings& settings,
                   Diagnostics& diagnostics, Refusals& refusals);

}  // namespace hb
