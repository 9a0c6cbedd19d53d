// A quantized MatMul of two computed matrices, on one thread. A 16-bit right operand would take four multiplications of
// bytes, which are no faster than one of floats, so that case runs on the float kernels.
#pragma once

#include "backends/cpu/ops/quantized/qgemm.h"

namespace hb::cpu::quantized {

class DynamicMatMul {
 public:
  // `node` is the MatMul. The rows of its left operand will be `left_stride` apart.
  DynamicMatMul(PlanBuilder& builder, Value node, int64_t left_stride);

  size_t packed_bytes() const;
  size_t scratch_bytes() const;

  // Packs the right operand into packed_bytes() at `packed`. Its rows or its columns must be contiguous.
  void Pack(const Run& run, const Block& right, std::byte* packed, std::byte* scratch) const;
  // Multiplies at most QGemm::kRows rows by a packed operand, and hands the levels of the result to `post_ops`.
  void Multiply(const Run& run, const Block& left, int64_t rows, const std::byte* packed, const PostOps& post_ops,
                const PostOpBuffers& buffers, std::byte* scratch) const;

 private:
  DynamicMatMul(PlanBuilder& builder, Value node, const QGemmOperand& left, const QGemmOperand& right,
                int64_t left_stride);

  int64_t depth_, columns_;
  DType left_type_, right_type_;
  ZeroPoint left_zero_, right_zero_;
  float factor_;
  std::optional<QGemm> integers_;
};

}  // namespace hb::cpu::quantized
