// The right operand of a product, laid out in the order in which the kernel reads it.
#pragma once

#include "backends/cpu/plan/builder.h"

namespace hb::cpu {

// For each group, for each strip of columns, for each block of the depth: what FloatKernels::pack makes of that block.
struct PackedLayout {
  int64_t groups, depth, columns;  // of one group
  int64_t block_depth, lanes;
  Storage storage = Storage::kFloat;

  // A block's depth is a multiple of `unit`.
  PackedLayout(const Machine& machine, int64_t group_count, int64_t rows, int64_t group_columns, int64_t unit = 1);

  int64_t strips() const { return groups * CeilDiv(columns, kStrip); }
  int64_t GroupOf(int64_t strip) const { return strip / CeilDiv(columns, kStrip); }
  // Among those of all groups.
  IndexRange ColumnsOf(int64_t strip) const;
  // In elements. That of strips() is the whole size.
  int64_t OffsetOf(int64_t strip) const;

  int64_t element_size() const { return storage == Storage::kFloat ? 4 : 2; }
  // The room that Gemm::widened needs.
  size_t widened_bytes() const { return storage == Storage::kFloat ? 0 : block_depth * kStrip * sizeof(float); }

  // `source` is [depth, groups * columns].
  void PackStrip(const FloatKernels& kernels, const Block& source, int64_t strip, float* packed) const;

  // Runs `product` over the whole depth of one packed strip, which is `product.b`. `next` is the strip to prefetch
  // while the last block is in use, or null.
  void Multiply(const FloatKernels& kernels, Gemm gemm, const void* next) const;
};

// All strips of `weights`: from the cache if they are constant, else by a step. `transposed` says that they are
// [columns, depth]. With `may_narrow`, it can give `packing` a narrower storage.
Ref PackWeights(PlanBuilder& builder, Value weights, bool transposed, bool may_narrow, PackedLayout& layout);

}  // namespace hb::cpu
