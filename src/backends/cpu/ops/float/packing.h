// Packs the right operand of an fp32 GEMM, which means laying it out in the order in which the kernel reads it.
#pragma once

#include "backends/cpu/plan/builder.h"

namespace hb::cpu {

// The layout of a packed operand. It is ordered by convolution group, then by strip of kStrip columns, then by block of
// `block_depth` rows. Each block is as FloatKernels::pack writes it, or, `by_columns`, as multiply_few reads it.
struct PackedLayout {
  int64_t groups, depth, columns;  // `depth` and `columns` are those of one group
  int64_t block_depth, lanes;      // a strip's columns are padded to a multiple of `lanes`
  bool by_columns;
  Storage storage = Storage::kFloat;

  // Chooses a `block_depth` that suits the machine's cache and is a multiple of `unit`, which is the depth of a
  // convolution's segment, or 1.
  PackedLayout(const Machine& machine, int64_t group_count, int64_t rows, int64_t group_columns, int64_t unit = 1);

  int64_t strips() const { return groups * CeilDiv(columns, kStrip); }
  int64_t GroupOf(int64_t strip) const { return strip / CeilDiv(columns, kStrip); }
  // The columns of a strip, counted through all groups.
  IndexRange ColumnsOf(int64_t strip) const;
  // Where a strip starts, in elements. OffsetOf(strips()) is the size of the whole.
  int64_t OffsetOf(int64_t strip) const;

  int64_t element_size() const { return storage == Storage::kFloat ? 4 : 2; }
  // The size of a strip's first block.
  size_t BlockBytes(int64_t strip) const {
    return block_depth * RoundUp(ColumnsOf(strip).size(), lanes) * element_size();
  }
  // The room that Gemm::widened needs.
  size_t widened_bytes() const { return storage == Storage::kFloat ? 0 : block_depth * kStrip * sizeof(float); }

  // Packs one strip of `source`, which is the whole operand, [depth, groups * columns], into `packed`.
  void PackStrip(const FloatKernels& kernels, const Block& source, int64_t strip, float* packed) const;

  // Runs `gemm` block by block over the whole depth of the packed strip at `gemm.b`. The first block prefetches the
  // first of `gemm.cold`. The last block prefetches the second, and `next`.
  void Multiply(const FloatKernels& kernels, Gemm gemm, std::span<const std::byte> next) const;
};

// Returns where the packed `weights` are. Constants come from the weight cache, and for anything else a packing step is
// added. `transposed` says that they are [columns, depth]. With `may_narrow`, constants that are exact in 16 bits are
// held so, and `layout.storage` is set to match.
Ref PackWeights(PlanBuilder& builder, Value weights, bool transposed, bool may_narrow, PackedLayout& layout);

}  // namespace hb::cpu
