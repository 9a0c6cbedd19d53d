// A tail with its operands and its result in place.
#pragma once

#include "backends/cpu/ops/common/matrix_batch.h"
#include "backends/cpu/ops/quantized/epilogue_match.h"
#include "backends/cpu/ops/quantized/operand.h"

namespace hb::cpu::integer {

// It takes the steps of the tail's source, which are not yet rounded if `settles_source`. The plan keeps its table.
Pipeline MakePipeline(Builder& builder, const Tail& tail, bool settles_source);

// A pipeline from stored values to floats.
void ToReals(const RowKernels& kernels, const Block& stored, const Coding& coding, float scale, int64_t rows,
             int64_t columns, float* reals, int64_t stride);

class Sink {
 public:
  enum Form {
    kRows,      // the result is one matrix; the tail must follow its rows
    kMatrices,  // it is a Stack; the tail has no reshapes
    kScratch,   // the same, but it is not written: the caller sets Places::output
  };

  // Call it after the fusion's other operands are read.
  Sink(Builder& builder, const Tail& tail, Form form);

  // Of the matrix at `index`, from row `first` on.
  Places At(const Run& run, int64_t index = 0, int64_t first = 0) const;

  Pipeline pipeline;

 private:
  std::vector<std::pair<int, Stack>> operands_;  // each with its stage
  std::optional<Stack> output_;
};

}  // namespace hb::cpu::integer
