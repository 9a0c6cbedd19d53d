// Packs the right operand of an integer GEMM, which means laying it out in the order in which the kernel reads it.
#pragma once

#include "backends/cpu/ops/quantized/operand.h"

namespace hb::cpu::quantized {

// The layout of a packed operand. It has `groups` convolution groups of `columns` each, and a column consists of
// `segments` runs of `length` values. One block of memory holds all the strips, and then arrays of each column's sum,
// zero point and scale.
struct QPackedLayout {
  QPackedLayout(const QGemmKernels& gemm_kernels, int64_t group_count, int64_t segment_count, int64_t segment_length,
                int64_t group_columns);

  int64_t strips() const { return groups * group_strips; }
  int64_t GroupOf(int64_t strip) const { return groups == 1 ? 0 : strip / group_strips; }
  IndexRange ColumnsOf(int64_t strip) const;
  int64_t OffsetOf(int64_t strip) const;

  // Packs one strip of `source` into the block at `memory`, with its columns' sums and zero points. `zero_points` has
  // one entry for all columns, or one for each.
  void PackStrip(const Block& source, DType dtype, std::span<const int32_t> zero_points, int64_t strip,
                 std::byte* memory) const;

  const QGemmKernels& kernels;
  int64_t groups, segments, length, columns;
  int64_t depth, group_strips;  // the padded length of a column, and the strips in a group
  int64_t sums_offset, zero_points_offset, scales_offset, bytes;
};

// Whether all zero points are 0 once the weights are packed as signed bytes. The GEMM then needs no sums of rows.
bool IsSymmetric(DType dtype, std::span<const int32_t> zero_points);

struct PackedWeights {
  std::shared_ptr<std::byte> memory;
  bool is_symmetric;
};

// Packs constant weights, or finds them in the cache. They are [depth, columns], or [columns, depth] if `transposed`.
// Returns null for int32 values that no byte and zero point can represent.
std::shared_ptr<const PackedWeights> PackConstant(WeightStore& store, const QPackedLayout& layout, Value weights,
                                                  bool transposed);

}  // namespace hb::cpu::quantized
