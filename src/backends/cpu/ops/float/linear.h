// A product with packed weights: a MatMul, or a convolution whose windows are gathered by pointers.
#pragma once

#include "backends/cpu/ops/common/window.h"
#include "backends/cpu/ops/float/epilogue.h"
#include "backends/cpu/ops/float/packing.h"

namespace hb::cpu {

// How a layer's rows and strips are dealt out as tasks.
struct TaskGrid {
  int64_t rows, strips, blocks, unit;
  bool by_strips;  // neighbouring tasks share a strip, else a block of rows

  // A block has at most `most_rows`.
  TaskGrid(const Run& run, int64_t row_count, int64_t strip_count, int64_t depth, int64_t most_rows);

  int64_t tasks() const { return blocks * strips; }
  int64_t StripOf(int64_t task) const { return by_strips ? task / blocks : task % strips; }
  int64_t BlockOf(int64_t task) const { return by_strips ? task % blocks : task / strips; }
  IndexRange RowsOf(int64_t task) const { return Share(rows, blocks, BlockOf(task), unit); }
};

class Linear {
 public:
  static constexpr int64_t kMostRows = 264;

  // Reads all operands but the first.
  Linear(PlanBuilder& builder, const EpilogueMatch& match);

  // The first operand, in a form that Compute takes. It may change the window.
  Matrix ReadInput(PlanBuilder& builder, Value layer);
  size_t scratch_bytes() const { return window_ ? kMostRows * segments() * sizeof(float*) : layout_.widened_bytes(); }
  int64_t strips() const { return layout_.strips(); }

  // Some rows, on this thread.
  void ComputeRows(const Run& run, const StridedRows<>& input, const StridedRows<>& output, IndexRange rows,
                   std::byte* scratch) const;
  // All of it, on all threads.
  void ComputeAll(const Run& run, const StridedRows<>& input, const StridedRows<>& output) const;

 private:
  int64_t segments() const { return layout_.depth / segment_depth_; }
  // One strip of at most kMostRows rows. `next_strip` is the one to prefetch, or -1.
  void Compute(const Run& run, const StridedRows<>& input, const StridedRows<>& output, IndexRange rows, int64_t strip,
               int64_t next_strip, Worker& worker) const;
  void GatherTaps(const Run& run, const StridedRows<>& input, IndexRange rows, int64_t group, const float** taps) const;

  int64_t rows_;
  std::optional<SlidingWindow> window_;
  int64_t channels_;       // of one group of the input
  int64_t segment_depth_;  // one pixel's channels, or a whole row of the window
  PackedLayout layout_;
  Ref weights_, zeros_;
  Epilogue epilogue_;
};

// The layer as a step of its own.
void EmitLinear(const EpilogueMatch& match, PlanBuilder& builder);

}  // namespace hb::cpu
