// The right operand of an integer product, in the layout that the kernels read.
#pragma once

#include "backends/cpu/ops/quantized/operand.h"

namespace hb::cpu::quantized {

// The operand has `groups` of `columns`, and each column has `segments` runs of `length` values. One block of memory
// holds its strips, and then each column's sum, zero point and scale.
struct QPackedLayout {
  QPackedLayout(const QGemmKernels& gemm_kernels, int64_t group_count, int64_t segment_count, int64_t segment_length,
                int64_t group_columns);

  int64_t strips() const { return groups * group_strips; }
  int64_t GroupOf(int64_t strip) const { return groups == 1 ? 0 : strip / group_strips; }
  IndexRange ColumnsOf(int64_t strip) const;
  int64_t OffsetOf(int64_t strip) const;

  // `zero_points` has one for all columns, or one for each.
  void PackStrip(const Block& source, DType dtype, std::span<const int32_t> zero_points, int64_t strip,
                 std::byte* memory) const;

  const QGemmKernels& kernels;
  int64_t groups, segments, length, columns;
  int64_t depth, group_strips;  // the first with padding
  int64_t sums_offset, zero_points_offset, scales_offset, bytes;
};

// Whether the zero points are all what packing makes 0, so that no sums of rows are needed.
bool IsSymmetric(DType dtype, std::span<const int32_t> zero_points);

struct PackedWeights {
  std::shared_ptr<std::byte> memory;
  bool is_symmetric;
};

// Of a constant [depth, columns], or [columns, depth] if `transposed`. Null for int32 values that no byte and zero
// point can hold.
std::shared_ptr<const PackedWeights> PackConstant(WeightStore& store, const QPackedLayout& layout, Value weights,
                                                  bool transposed);

}  // namespace hb::cpu::quantized
