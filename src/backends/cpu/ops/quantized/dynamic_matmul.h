// A product of two computed matrices, for one thread. With 16 bits on the right it takes four products of bytes, which
// are no faster than one of floats, so that case runs on the float kernels.
#pragma once

#include "backends/cpu/ops/quantized/qgemm.h"

namespace hb::cpu::quantized {

class DynamicMatMul {
 public:
  // `node` is the MatMul. The rows of its left operand will be `left_stride` apart.
  DynamicMatMul(PlanBuilder& builder, Value node, int64_t left_stride);

  size_t packed_bytes() const;
  size_t scratch_bytes() const;

  // The rows or the columns of `right` are contiguous.
  void Pack(const Run& run, const Block& right, std::byte* packed, std::byte* scratch) const;
  // For at most Product::kRows rows. The pipeline gets steps of the result.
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
