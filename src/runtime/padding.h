// Running inputs at a larger size than they have, for the option shape_buckets.
#pragma once

#include "program/bucket.h"
#include "runtime/run_args.h"

namespace hb {

// The input shapes after padding; null if none changes. `beyond` is called for a dimension that is larger than every
// bucket.
std::optional<std::vector<Shape>> PaddedShapes(const Buckets& buckets, std::span<const InputTensor> inputs,
                                               const std::function<void(const Bucket&, int64_t size)>& beyond);

// Gives an output's shape without padding, from its shape with it.
using CropShape = std::function<Shape(size_t output, const Shape& padded)>;
// Pads the inputs with zeros to `shapes`, calls `run`, and crops its outputs.
void RunPadded(const RunArgs& args, const std::vector<Shape>& shapes, const CropShape& crop, const RunFunction& run);

}  // namespace hb
