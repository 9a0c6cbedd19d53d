// Builds the one graph that computes, at its capacity, what each of some samples computes at its own sizes.
#pragma once

#include "padding/padder.h"

namespace hb::padding {

struct PaddedGraph {
  // Its inputs are the subgraph's, padded with zero bytes, and then the feeds. The true elements of each output come
  // first along each axis.
  std::unique_ptr<Graph> graph;
  // For one outline, equal digests mean equal graphs. It is the same in every process.
  Digest digest;
  // These two are for the wanted sample.
  std::vector<Feed> feeds;
  std::vector<Shape> output_shapes;
};

// `samples` start with the outline's own. Throws Unsupported, which names the node that no rule can pad.
PaddedGraph BuildPaddedGraph(Outline& outline, std::span<const Sample* const> samples, size_t wanted);

}  // namespace hb::padding
