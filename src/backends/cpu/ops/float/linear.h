// An fp32 layer as a GEMM with packed weights: a MatMul or a convolution. A convolution makes no im2col copy. It gives
// the kernel a pointer to the input pixel under each tap instead.
#pragma once

#include "backends/cpu/ops/common/window.h"
#include "backends/cpu/ops/float/epilogue.h"
#include "backends/cpu/ops/float/packing.h"
#include "backends/cpu/ops/float/task_grid.h"

namespace hb::cpu {

class Linear {
 public:
  // Packs the weights, and reads all operands but the layer's input. In a chain, that input is never a tensor.
  Linear(PlanBuilder& builder, const EpilogueMatch& match);

  // Reads the layer's input, in the layout that the Compute functions take. If it pads the input, it adjusts the
  // window.
  Matrix ReadInput(PlanBuilder& builder, Value layer);
  size_t scratch_bytes() const {
    return window_ ? TaskGrid::kMostRows * segments() * sizeof(float*) : layout_.widened_bytes();
  }
  int64_t strips() const { return layout_.strips(); }

  // Computes `rows` of the result on the calling thread.
  void ComputeRows(const Run& run, const StridedRows<>& input, const StridedRows<>& output, IndexRange rows,
                   std::byte* scratch) const;
  // Computes the whole result on all threads, each of which ends by prefetching its part of `upcoming`.
  void ComputeAll(const Run& run, const StridedRows<>& input, const StridedRows<>& output,
                  const FirstWeights& upcoming) const;
  FirstWeights first_weights() const;

 private:
  int64_t segments() const { return layout_.depth / segment_depth_; }
  std::span<const std::byte> FirstBlockOf(const Run& run, int64_t strip) const;
  // Computes one strip of at most TaskGrid::kMostRows rows. `next` is the weights to prefetch. Without any, the result
  // is taken to be in the cache too.
  void Compute(const Run& run, const StridedRows<>& input, const StridedRows<>& output, IndexRange rows, int64_t strip,
               std::span<const std::byte> next, Worker& worker) const;
  void GatherTaps(const Run& run, const StridedRows<>& input, IndexRange rows, int64_t group, const float** taps) const;

  int64_t rows_;
  std::optional<SlidingWindow> window_;
  int64_t channels_;       // the input channels of one group
  int64_t segment_depth_;  // the floats behind one pointer: a pixel, or a whole row of the window
  PackedLayout layout_;
  Ref weights_;
  bool streams_;
  Ref zeros_;
  Epilogue epilogue_;
};

// Adds a step that runs the layer and its epilogue.
void EmitLinear(const EpilogueMatch& match, PlanBuilder& builder);

}  // namespace hb::cpu
