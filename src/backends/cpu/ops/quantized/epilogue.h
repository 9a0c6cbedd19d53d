// Turns a matched epilogue (epilogue_match.h) into the arguments of the `requantize` kernel.
#pragma once

#include "backends/cpu/ops/common/matrix_batch.h"
#include "backends/cpu/ops/quantized/epilogue_match.h"
#include "backends/cpu/ops/quantized/operand.h"

namespace hb::cpu::quantized {

// Whether the values that enter the post-ops still need the rounding of the node that made them.
enum class SourceValues {
  kUnrounded,  // they come straight from a layer's sums
  kRounded,    // they are read from a tensor
};

// Returns the post-ops that turn the levels of `match.source` into `match.result`. The plan keeps their table, if any.
PostOps MakePostOps(PlanBuilder& builder, const QEpilogueMatch& match, SourceValues source);

// Converts a block of quantized values to floats, whose rows are `stride` apart.
void DequantizeBlock(const RowKernels& kernels, const Block& quantized, const QuantType& quant_type, float scale,
                     int64_t rows, int64_t columns, float* dequantized, int64_t stride);

// An epilogue that is bound to buffers. A layer passes `post_ops` and the result of At to `requantize`.
class QEpilogue {
 public:
  enum Destination {
    kRows,      // the result is one matrix; QEpilogueMatch::FollowsRows must hold
    kMatrices,  // the result is a MatrixBatch; the match must have no reshapes
    kScratch,   // the same, but no tensor is written: the caller sets PostOpBuffers::output
  };

  // Reads the post-ops' operands and places the result. The fusion must have read all its other operands before.
  QEpilogue(PlanBuilder& builder, const QEpilogueMatch& match, Destination destination);

  // The buffers for the matrix at `index` of the batch, starting at its row `first`.
  PostOpBuffers At(const Run& run, int64_t index = 0, int64_t first = 0) const;

  PostOps post_ops;

 private:
  std::vector<std::pair<int, MatrixBatch>> operands_;  // each with the index of its post-op
  std::optional<MatrixBatch> output_;
};

}  // namespace hb::cpu::quantized
