// Where each node of a model runs.
#pragma once

#include "partition/support.h"

namespace hb {

struct Partitioning {
  Refusals refusals;
  std::vector<std::vector<int>> groups;  // the nodes of each partition, in order
};

// `fixed` holds the refusals that the caller knows of. EPContext nodes of ours form a partition each.
Partitioning PartitionGraph(const onnx::Model& model, const std::vector<Sizes>& declared, Setup& setup, Refusals fixed);

// The refusals that the options op_affinity and keep_on_cpu ask for.
void ApplyAffinity(const onnx::Model& model, Setup& setup, Refusals& refusals);

// Reasons that the user hears nothing of: the node is not ours to judge, or its place was asked for.
inline constexpr std::string_view kPlacedAlready = "it is placed already";
inline constexpr std::string_view kOffloaded = "offload_graph_io_quantization leaves it to the CPU";
inline constexpr std::string_view kGoesAlong = "it only serves a node that stays with ONNX Runtime";

// "4 nodes (Conv, Add): <reason>" for the commonest reason.
std::string CommonestReason(const onnx::Model& model, const Refusals& refusals);
// "'name' (Op): reason; ..."
std::string ListRefusals(const onnx::Model& model, const Refusals& refusals);

}  // namespace hb
