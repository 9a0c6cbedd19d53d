// What the rewrites for HTP's speed and those for its faults both use.
#pragma once

#include "ir/quantized.h"
#include "passes/capabilities.h"

namespace hb {

// Floats, or integers under one scale.
inline bool IsFloatOrPerTensor(Value value) {
  return value.quant() ? !value.quant()->per_axis() : IsFloat(value.dtype());
}

// A convolution that is a matrix product on each pixel.
bool IsPointwise(Value node);
// The attributes of a 1x1 convolution with no stride, padding or groups.
inline Attrs PointwiseAttrs() {
  return {{AttrKey::kStride, Ints{1, 1}},
          {AttrKey::kPadAmount, Ints(4, 0)},
          {AttrKey::kDilation, Ints{1, 1}},
          {AttrKey::kGroup, 1}};
}

// An exact 1x1 convolution whose channel i is channel sources[i] of the real image `x`, or zero for -1. Up to this many
// channels it is much cheaper than a Gather.
inline constexpr int64_t kMaxPickedChannels = 1024;
Value PickChannels(Value x, const Ints& sources);

}  // namespace hb
