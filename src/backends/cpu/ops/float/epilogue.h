// The epilogue of an fp32 layer: the elementwise nodes after it. As a step of their own they would read and write the
// whole tensor again, so they run on each block of the layer's result while it is still in the cache.
#pragma once

#include "backends/cpu/ops/common/elementwise_program.h"
#include "backends/cpu/plan/selector.h"

namespace hb::cpu {

// A layer with its epilogue: result = rest(clamp(layer + residual)). All these values are fp32, and have the layer's
// last axis and number of rows.
struct EpilogueMatch {
  Value layer, result;
  Value residual;  // null if there is none
  Bounds bounds;
  Value clamped;  // the last value that the layer's kernel computes itself, which `rest` reads
  Values rest;
};

// Matches the layer and epilogue that end in `node`, which may be the layer itself. `is_layer` says which nodes count
// as layers. On success, all matched nodes but `node` are appended to `nodes`.
std::optional<EpilogueMatch> MatchEpilogue(Value node, bool (*is_layer)(Value), Values& nodes);

// An epilogue that is bound to buffers. The layer's kernel applies `bias`, `residual` and `bounds` in registers, and
// the layer then calls Finish.
struct Epilogue {
  Epilogue() = default;
  // Reads the epilogue's operands. That must come before PlanBuilder::Write for the result, which can then take
  // `match.residual` as its in-place input.
  Epilogue(PlanBuilder& builder, const EpilogueMatch& match, Value bias_operand);

  // Runs the remaining nodes, EpilogueMatch::rest, in place on a block of the result.
  void Finish(const Run& run, const StridedRows<>& result, IndexRange rows, IndexRange columns) const;
  // An operand of those nodes that is as large as the result, from `row` and `column` on. It is null if there is none.
  Gemm::ColdMatrix WholeOperand(const Run& run, int64_t row, int64_t column) const;

  Ref bias;
  Matrix residual;
  Bounds bounds;

 private:
  struct EpilogueOperand {
    Ref at;
    int64_t element_size, row_stride, column_stride;
  };
  ElementwiseProgram program_;
  std::vector<EpilogueOperand> operands_;
};

}  // namespace hb::cpu
