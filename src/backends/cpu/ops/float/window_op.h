// Layers that treat each channel alone: depthwise convolution and pooling.
#pragma once

#include "backends/cpu/ops/common/window.h"
#include "backends/cpu/ops/float/epilogue.h"

namespace hb::cpu {

class WindowOp {
 public:
  // Reads all operands but the first. The tail has no residual.
  WindowOp(PlanBuilder& builder, const EpilogueMatch& match);

  const char* name() const { return name_; }
  const SlidingWindow& window() const { return window_; }
  int64_t channels() const { return channels_; }
  size_t scratch_bytes() const { return window_.y.taps * sizeof(float*); }

  // `sources` are the input lines under the window, null for padding. Their pixels are `stride` apart.
  void ComputeLine(const Run& run, const float* const* sources, int64_t stride, const StridedRows<>& output,
                   int64_t line) const;
  // All of it, on all threads.
  void ComputeAll(const Run& run, const StridedRows<>& input, const StridedRows<>& output) const;

 private:
  const char* name_;
  void (*kernel_)(const WindowRow&);
  SlidingWindow window_;
  int64_t channels_;
  bool counts_padding_;
  Ref filter_;
  Epilogue epilogue_;
};

}  // namespace hb::cpu
