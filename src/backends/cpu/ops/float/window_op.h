// The fp32 layers that slide a window over each channel alone, or over a few together: pooling, and convolutions that
// are depthwise or have narrow groups.
#pragma once

#include "backends/cpu/ops/common/window.h"
#include "backends/cpu/ops/float/epilogue.h"

namespace hb::cpu {

class WindowOp {
 public:
  // Reads all operands but the layer's input, which in a chain is never a tensor. `match` must have no residual.
  WindowOp(PlanBuilder& builder, const EpilogueMatch& match);

  const char* name() const { return name_; }
  const SlidingWindow& window() const { return window_; }
  int64_t channels() const { return channels_; }
  size_t scratch_bytes() const { return window_.y.taps * sizeof(float*); }

  // Computes `columns` of one output line on the calling thread. `sources` are the input lines under the window, or
  // null for padding, and their pixels are `stride` floats apart. The pointers are overwritten.
  void ComputeLine(const Run& run, const float** sources, int64_t stride, const StridedRows<>& output, int64_t line,
                   IndexRange columns) const;
  // Computes the whole result on all threads.
  void ComputeAll(const Run& run, const StridedRows<>& input, const StridedRows<>& output) const;

 private:
  const char* name_;
  void (*kernel_)(const WindowRow&);
  SlidingWindow window_;
  int64_t channels_, group_;
  bool counts_padding_;
  Ref filter_;
  Epilogue epilogue_;
};

}  // namespace hb::cpu
