// A subgraph that is padded to one set of sizes, and that runs any smaller ones for which it is proved right.
//
// Its graph is built from a few samples. Each new set of true sizes is then imported and added to those. If the same
// graph comes out, the graph is right for these sizes too, by construction.
#pragma once

#include "padding/padded_graph.h"

namespace hb::padding {

// What a run at some true sizes needs besides its inputs.
struct Fitting {
  std::vector<Blob> feeds;
  std::vector<Shape> output_shapes;
};

// For one thread at a time.
class Capacity {
 public:
  // It serves each of `required`, or throws Unsupported or InvalidArgument, which name the node. It serves those of
  // `probes` that it can.
  Capacity(const Subgraph& subgraph, const InputSpecs& sizes, Dialect dialect, const std::vector<InputSpecs>& required,
           const std::vector<InputSpecs>& probes);

  // Null if these sizes need another graph. Throws as the constructor does if none can serve them.
  std::optional<Fitting> Fit(const InputSpecs& inputs);

  // What is to be compiled, and its inputs: the subgraph's own at the capacity, and then the feeds.
  const Subgraph& padded() const { return padded_; }
  const InputSpecs& specs() const { return specs_; }
  // The sizes that the graph was built from, other than the capacity.
  std::vector<InputSpecs> SampleSizes() const;
  // Of the feeds of all those. While it stays the same, so does the meaning of the feeds.
  Digest FeedDigest();

  // Why the first probe that suits the model could not be served; empty if all were.
  std::string obstacle;

 private:
  PaddedGraph Build(const Sample* extra, size_t wanted);
  PaddedGraph BuildWithProbes(const std::vector<InputSpecs>& probes);

  Outline outline_;
  std::vector<Sample> samples_;
  Subgraph padded_;
  InputSpecs specs_;
};

// `subgraph` with as many feeds as make `input_count` inputs.
Subgraph WithFeeds(Subgraph subgraph, size_t input_count);

}  // namespace hb::padding
