// What a context model keeps so that its capacities can take smaller sizes: the partition's nodes, and of its constants
// only those that sizes and feeds are computed from.
#pragma once

#include "padding/capacity.h"

namespace hb::padding {

struct SavedCapacity {
  InputSpecs sizes;
  std::vector<InputSpecs> samples;
  Digest feeds;
};

struct SavedPadding {
  std::shared_ptr<const onnx::Model> model;
  Dialect dialect;
  std::vector<SavedCapacity> capacities;
};

std::string SavePadding(const Subgraph& subgraph, Dialect dialect,
                        std::span<const std::shared_ptr<Capacity>> capacities);
// Throws InvalidBinary.
SavedPadding ReadPadding(const std::string& bytes);

// `subgraph` must have the saved model. Throws InvalidBinary if this release would make other feeds than the one that
// compiled the graph.
std::shared_ptr<Capacity> Restore(const Subgraph& subgraph, Dialect dialect, const SavedCapacity& saved);

}  // namespace hb::padding
