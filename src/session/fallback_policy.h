// What follows when nodes stay with ONNX Runtime: an error if the user ruled that out, and else one line in the log.
#pragma once

#include "device/device.h"
#include "partition/partitioning.h"

namespace hb {

// One call of GetCapability. ONNX Runtime offers a graph again after it has changed it, and offers the bodies of If,
// Loop and Scan before the graph that holds them.
struct Offer {
  const onnx::Model& model;
  const Partitioning& partitioning;
  bool is_body;
  size_t nodes_before, partitions_before;  // that were compiled after earlier offers
};

struct FallbackSummary {
  std::string text;       // empty if no node stays
  bool is_final = false;  // no later offer is expected to change it
};

// Throws Error if the session cannot be what the options ask for.
FallbackSummary EnforceFallbackPolicy(const Offer& offer, const Options& options, const Device& device);

}  // namespace hb
