// Sampling an image between its pixels, in simpler primitives. Pixel indices are computed in int32, since fp16 cannot
// hold them exactly.
#pragma once

#include "ir/graph.h"

namespace hb::sampling {

enum Interpolation : int { kBlendLinear, kBlendNearest, kBlendCubic };
enum Outside : int { kZeros, kBorder, kMirrorAtEdge, kMirrorAtCenter };

// One pixel along one axis, always inside the image, and its share of the result.
struct Neighbor {
  Value place, weight;
};
using Neighbors = std::vector<Neighbor>;

// The pixels that interpolation at `coordinate` reads along an axis of `size`, with their weights.
Neighbors Around(Value coordinate, int64_t size, Interpolation mode, Outside outside);

// Gathers the pixel at every combination of the axes' neighbors, weights it, and combines them all by `op`. `images` is
// [count, sizes..., channels], and `which` holds indices into its first axis. The result has the shape of the
// neighbors' indices, followed by the channels.
Value Blend(Value images, Value which, const std::vector<Neighbors>& axes, Op op = Op::kAdd);

// Samples `images`, [count, sizes..., channels], at the points of `grid`, [count, sizes..., axes], whose coordinates
// run from -1 to 1 and name the last axis first. The result is [count, points, channels].
Value AtGrid(Value images, Value grid, Interpolation mode, SamplePadding padding, bool align_corners);

}  // namespace hb::sampling
