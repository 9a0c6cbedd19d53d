// Which nodes of a model we take, and how they are grouped into partitions. ONNX Runtime fuses each partition into one
// node.
#pragma once

#include "base/diagnostics.h"
#include "partition/support.h"

namespace hb {

struct Partitioning {
  Refusals refusals;
  std::vector<std::vector<int>> groups;  // the nodes of each partition, in order
  std::vector<int> steered;              // as in Support
};

// `known` holds the refusals that the caller knows of, and `sizes` the dimensions that the user declared. Each
// EPContext node for QNN forms a partition of its own.
Partitioning PartitionGraph(const onnx::Model& model, const Sizes& sizes, std::span<const Target> targets,
                            const PartitionSettings& settings, Diagnostics& diagnostics, Refusals known);

// A number for each node that never falls along an edge: even for ours, odd for the refused. The nodes of one number
// can run together.
std::vector<int> LevelsOf(const onnx::Model& model, const Refusals& refusals);

inline Refusal AlreadyAssigned() { return {RefusalKind::kAlreadyAssigned, "it is placed already"}; }
inline Refusal Offloaded() { return {RefusalKind::kOffloaded, "offload_graph_io_quantization leaves it to the CPU"}; }

// These two pass over the nodes that were assigned before, were offloaded, or only follow a neighbour.
//
// The refusal that most nodes share, as "4 Conv, such as 'stem': <text>". Null if there is none.
std::optional<Refusal> CommonestRefusal(const onnx::Model& model, const Refusals& refusals);
// "'name' (Op): <text>, ..."
std::string ListRefusals(const onnx::Model& model, const Refusals& refusals);

}  // namespace hb
