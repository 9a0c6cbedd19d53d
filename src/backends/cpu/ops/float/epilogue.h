// The elementwise nodes after a layer, which run on each block of its result while that is in the cache.
#pragma once

#include "backends/cpu/ops/common/elementwise_program.h"
#include "backends/cpu/plan/selector.h"

namespace hb::cpu {

// result = rest(clamp(layer + residual)). All are fp32, with the layer's rows and last axis.
struct EpilogueMatch {
  Value layer, result;
  Value residual;  // may be null
  Bounds bounds;
  Value clamped;  // what `rest` reads in the layer's place
  Values rest;
};

// The tail that ends in `node`, which may be the layer itself. `is_layer` says which nodes can take one.
// `nodes` gains all of them but `node`.
std::optional<EpilogueMatch> MatchEpilogue(Value node, bool (*is_layer)(Value), Values& nodes);

// A tail with its operands in place. The layer's kernel adds the bias and the residual, and clamps.
struct Epilogue {
  Epilogue() = default;
  // Call it before the result is written, with Builder::Write(tail.result, layout, tail.residual).
  Epilogue(PlanBuilder& builder, const EpilogueMatch& match, Value bias_operand);

  // Runs the rest in place on a block of the result.
  void Finish(const Run& run, const StridedRows<>& result, IndexRange rows, IndexRange columns) const;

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
