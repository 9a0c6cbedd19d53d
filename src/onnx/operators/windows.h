// The geometry of the sliding windows of convolution and pooling, and the importers that other families reuse. A tap is
// one position within a window.
#pragma once

#include "onnx/import.h"

namespace hb::onnx {

// How a window slides along one axis. The default leaves the axis as it is.
struct Slide {
  int64_t size = 1, stride = 1, dilation = 1;
  int64_t before = 0, after = 0;  // the padding at each end
  int64_t overhang = 0;           // how far ceil_mode lets the last window reach past the padding
  int64_t count = 1;              // the number of positions that the window takes, which is the output's size

  bool may_overhang = false;  // at some size of the image

  int64_t span() const { return (size - 1) * dilation + 1; }
};
using Window = std::vector<Slide>;

enum AutoPad : int { kExplicit, kSameUpper, kSameLower, kValid };
AutoPad ReadAutoPad(Import& op);
// Reads strides, dilations and pads. The counts are left unset.
Window ReadSlides(Import& op, const Ints& kernel);
// The same with auto_pad and ceil_mode, over an image whose spatial sizes are `image`.
Window ReadWindow(Import& op, const Ints& image, const Ints& kernel);

// A list of one field from each axis of the window.
Ints Each(const Window& window, int64_t Slide::*field);
// The stride and padding of a primitive, for a window of two axes.
Attrs SlideAttrs(const Window& window);
// What tap `tap` of the window sees at each position along `axis` of a tensor that is already padded.
Value Tap(Value padded, int axis, const Slide& slide, int64_t tap);

// These take and give channels-first images of any rank, and read their attributes from `op`. The bias may be null.
Value Convolve(Import& op, Value x, Value weights, Value bias);
Value AveragePool(Import& op, Value x);
Value GlobalAveragePool(Value x);
// Convolves a channels-last image with a filter of [spatial sizes..., inputs per group, outputs].
Value ConvolveChannelsLast(Value x, Value filter, Value bias, const Window& window, int64_t groups);

}  // namespace hb::onnx
