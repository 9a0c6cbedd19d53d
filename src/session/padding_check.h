// Whether padding with zeros leaves a subgraph's outputs as they are. Nothing proves that, so it is tried on our CPU
// backend.
#pragma once

#include "partition/sizes.h"
#include "runtime/padding.h"
#include "session/loader.h"

namespace hb {

// The buckets whose dimension the subgraph's inputs have.
Buckets BucketsOf(const Subgraph& subgraph, const BucketSizes& sizes);

// The functions throw InvalidArgument, which names the output that changes.
struct PaddingChecker {
  const Loader& loader;
  std::string option;  // the text of shape_buckets, for that error

  // Runs at `specs` and padded to `shapes`: on the inputs of `args`, if it has any, and on inputs of our own making.
  void Check(const Subgraph& subgraph, const InputSpecs& specs, const std::vector<Shape>& shapes,
             const RunArgs& args) const;
  // For a context model: fills in Bucket::outputs, and checks the padding of shorter inputs to `full`.
  void PrepareForSaving(Buckets& buckets, const Subgraph& subgraph, const InputSpecs& full) const;
};

}  // namespace hb
