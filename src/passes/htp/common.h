// Helpers that both the rewrites for HTP's speed (optimize/) and the workarounds for its faults (workarounds/) use.
#pragma once

#include "ir/quantized.h"
#include "passes/capabilities.h"

namespace hb {

// Whether the value is float, or is quantized with one scale for the whole tensor.
inline bool IsFloatOrPerTensor(Value value) {
  return value.quant() ? !value.quant()->per_axis() : IsFloat(value.dtype());
}

// Whether the node is a 1x1 convolution with no stride, padding or groups, which is a matmul on each pixel.
bool IsPointwise(Value node);
// The attributes of a 1x1 convolution with no stride, padding or groups.
inline Attrs PointwiseAttrs() {
  return {{AttrKey::kStride, Ints{1, 1}},
          {AttrKey::kPadAmount, Ints(4, 0)},
          {AttrKey::kDilation, Ints{1, 1}},
          {AttrKey::kGroup, 1}};
}

// PickChannels makes an exact 1x1 convolution whose channel i is channel sources[i] of the image `x`, or zero for -1.
// `x` must be float or quantized per tensor. Up to kMaxPickedChannels channels, that is much cheaper than a Gather.
inline constexpr int64_t kMaxPickedChannels = 1024;
Value PickChannels(Value x, const Ints& sources);

// Multiplies each channel of the quantized image `x` by its own gain and adds `bias`, which may be null. It is one
// depthwise convolution, whose weights are exact, and whose result has the type `result`.
Value ScaleChannels(Value x, const std::vector<double>& gains, Value bias, const Element& result);

}  // namespace hb
