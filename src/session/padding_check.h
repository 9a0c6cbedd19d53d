// Padding inputs up to a few sizes, so that few shapes are compiled.
#pragma once

#include "compile/lowered_graph.h"
#include "partition/sizes.h"
#include "runtime/executable.h"

namespace hb {

struct Bucket {
  struct Axis {
    int32_t tensor, axis;
  };
  std::string dim;
  Ints sizes;
  std::vector<Axis> inputs;
  std::vector<Axis> outputs;  // those as long as the dimension. Only for a context model, which cannot be imported.
};
using Buckets = std::vector<Bucket>;

// Those whose dimension the source's inputs have.
Buckets BucketsOf(const Subgraph& subgraph, const BucketSizes& sizes);

// The input shapes after padding; null if none changes. `beyond` hears of a dimension that no bucket holds.
std::optional<std::vector<Shape>> PaddedShapes(const Buckets& buckets, std::span<const InputTensor> inputs,
                                               const std::function<void(const Bucket&, int64_t size)>& beyond);

// Gives an output's shape without padding, from its shape with it.
using CropShape = std::function<Shape(size_t output, const Shape& padded)>;
// Pads with zeros, calls `run`, and cuts the outputs back.
void RunPadded(const RunArgs& args, const std::vector<Shape>& shapes, const CropShape& crop,
               const std::function<void(const RunArgs&)>& run);

// Runs both ways on our CPU backend, on the inputs of `io`, if it has any, and on inputs of our own making. Throws if
// the answers differ.
void CheckPadding(const Subgraph& subgraph, const InputSpecs& specs, const RunArgs& args,
                  const std::vector<Shape>& shapes, Setup& setup);

// For a context model: fills in Bucket::outputs, and checks the padding on made-up inputs just short of `full`.
void PrepareForSaving(Buckets& buckets, const Subgraph& subgraph, const InputSpecs& full, Setup& setup);

}  // namespace hb
