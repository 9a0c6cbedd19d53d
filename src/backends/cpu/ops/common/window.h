// The geometry of convolutions and poolings: which input pixels each output pixel reads.
#pragma once

#include "backends/cpu/plan/team.h"
#include "ir/graph.h"

namespace hb::cpu {

// One spatial axis of a convolution or a pooling. `input` and `output` are sizes, `taps` is the size of the window, and
// `before` is the padding at the start.
struct WindowAxis {
  int64_t input, output, taps, stride, dilation, before;

  // The input index that `tap` reads for the output at `position`. It is outside the image where that is padding.
  int64_t InputIndex(int64_t position, int64_t tap) const { return position * stride - before + tap * dilation; }
  bool Inside(int64_t source) const { return source >= 0 && source < input; }
  bool IsPadded() const { return before > 0 || InputIndex(output - 1, taps - 1) >= input; }
  bool IsIdentity() const { return taps == 1 && stride == 1 && !IsPadded(); }
};

// Both axes of a window over a batch of images. A "line" is a row of an image. Lines and pixels are numbered through
// the whole batch.
struct SlidingWindow {
  int64_t batch;
  WindowAxis y, x;

  bool IsIdentity() const { return y.IsIdentity() && x.IsIdentity(); }
  int64_t lines() const { return batch * y.output; }
  int64_t pixels() const { return lines() * x.output; }
  // The number of the first pixel of the input line that `tap` reads for the output `line`, or -1 if it reads padding.
  int64_t SourceLine(int64_t line, int64_t tap) const {
    const int64_t source = y.InputIndex(line % y.output, tap);
    return y.Inside(source) ? (line / y.output * y.input + source) * x.input : -1;
  }
};

// `node` must be a Conv, a MaxPool or an AvgPool.
inline SlidingWindow WindowOf(Value node) {
  const Attrs& attrs = node.attrs();
  const bool is_conv = node.is(Op::kConv);
  const auto axis = [&](int i) {
    return WindowAxis{node.input(0).dim(i + 1),
                      node.dim(i + 1),
                      is_conv ? node.input(1).dim(i) : attrs.List(AttrKey::kFilterSize)[i],
                      attrs.List(AttrKey::kStride)[i],
                      is_conv ? attrs.List(AttrKey::kDilation)[i] : 1,
                      attrs.List(AttrKey::kPadAmount)[2 * i]};
  };
  return {node.dim(0), axis(0), axis(1)};
}

}  // namespace hb::cpu
