// A product of two computed matrices, for one thread. With 16 bits on the right it takes four products of bytes, which
// are no faster than one of floats, so that case runs on the float kernels.
#pragma once

#include "backends/cpu/ops/quantized/qgemm.h"

namespace hb::cpu::integer {

class MatrixProduct {
 public:
  // `node` is the MatMul. The rows of its left operand will be `left_stride` apart.
  MatrixProduct(Builder& builder, Value node, int64_t left_stride);

  size_t packed_bytes() const;
  size_t scratch_bytes() const;

  // The rows or the columns of `right` are contiguous.
  void Pack(const Run& run, const Block& right, std::byte* packed, std::byte* scratch) const;
  // For at most Product::kRows rows. The pipeline gets steps of the result.
  void Multiply(const Run& run, const Block& left, int64_t rows, const std::byte* packed, const Pipeline& pipeline,
                const Places& places, std::byte* scratch) const;

 private:
  MatrixProduct(Builder& builder, Value node, const Factor& left, const Factor& right, int64_t left_stride);

  int64_t depth_, columns_;
  DType left_type_, right_type_;
  ZeroPoint left_zero_, right_zero_;
  float factor_;
  std::optional<Product> integers_;
};

}  // namespace hb::cpu::integer
