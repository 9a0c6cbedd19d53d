// A tail with its operands and its result in place.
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

// It takes the steps of the tail's source, which are not yet rounded if `settles_source`. The plan keeps its table.
PostOps MakePostOps(PlanBuilder& builder, const QEpilogueMatch& match, SourceValues source);

// A pipeline from stored values to floats.
void DequantizeBlock(const RowKernels& kernels, const Block& quantized, const QuantType& quant_type, float scale,
                     int64_t rows, int64_t columns, float* dequantized, int64_t stride);

class QEpilogue {
 public:
  enum Destination {
    kRows,      // the result is one matrix; the tail must follow its rows
    kMatrices,  // it is a Stack; the tail has no reshapes
    kScratch,   // the same, but it is not written: the caller sets Places::output
  };

  // Call it after the fusion's other operands are read.
  QEpilogue(PlanBuilder& builder, const QEpilogueMatch& match, Destination destination);

  // Of the matrix at `index`, from row `first` on.
  PostOpBuffers At(const Run& run, int64_t index = 0, int64_t first = 0) const;

  PostOps post_ops;

 private:
  std::vector<std::pair<int, MatrixBatch>> operands_;  // each with its stage
  std::optional<MatrixBatch> output_;
};

}  // namespace hb::cpu::quantized
