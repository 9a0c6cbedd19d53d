// An fp32 layer as a GEMM with packed weights: a MatMul or a convolution. A convolution makes no im2col copy. It gives
// the kernel a pointer to the input pixel under each tap instead.
#pragma once

#include "backends/cpu/ops/common/window.h"
#include "backends/cpu/ops/float/epilogue.h"
#include "backends/cpu/ops/float/packing.h"

namespace hb::cpu {

// Cuts a GEMM into tasks for the threads. A task is one block of rows by one strip of columns.
struct TaskGrid {
  int64_t rows, strips, blocks, unit;
  bool by_strips;  // whether consecutive tasks share a strip; otherwise they share a block of rows

  // Chooses the blocks so that they suit the cache and keep the threads evenly busy. None has more than `most_rows`.
  TaskGrid(const Run& run, int64_t row_count, int64_t strip_count, int64_t depth, int64_t most_rows);

  int64_t tasks() const { return blocks * strips; }
  int64_t StripOf(int64_t task) const { return by_strips ? task / blocks : task % strips; }
  int64_t BlockOf(int64_t task) const { return by_strips ? task % blocks : task / strips; }
  IndexRange RowsOf(int64_t task) const { return Share(rows, blocks, BlockOf(task), unit); }
};

class Linear {
 public:
  static constexpr int64_t kMostRows = 264;

  // Packs the weights, and reads all operands but the layer's input. In a chain, that input is never a tensor.
  Linear(PlanBuilder& builder, const EpilogueMatch& match);

  // Reads the layer's input, in the layout that the Compute functions take. If it pads the input, it adjusts the
  // window.
  Matrix ReadInput(PlanBuilder& builder, Value layer);
  size_t scratch_bytes() const { return window_ ? kMostRows * segments() * sizeof(float*) : layout_.widened_bytes(); }
  int64_t strips() const { return layout_.strips(); }

  // Computes `rows` of the result on the calling thread.
  void ComputeRows(const Run& run, const StridedRows<>& input, const StridedRows<>& output, IndexRange rows,
                   std::byte* scratch) const;
  // Computes the whole result on all threads.
  void ComputeAll(const Run& run, const StridedRows<>& input, const StridedRows<>& output) const;

 private:
  int64_t segments() const { return layout_.depth / segment_depth_; }
  // Computes one strip of at most kMostRows rows. `next_strip` is the strip to prefetch, or -1 to prefetch nothing.
  void Compute(const Run& run, const StridedRows<>& input, const StridedRows<>& output, IndexRange rows, int64_t strip,
               int64_t next_strip, Worker& worker) const;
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
