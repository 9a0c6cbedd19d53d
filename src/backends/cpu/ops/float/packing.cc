#include "backends/cpu/ops/float/packing.h"

#include "backends/cpu/plan/copy.h"

namespace hb::cpu {
namespace {

struct PackedFloatWeights {
  Storage storage;
  std::shared_ptr<std::byte> bytes;
};

Block WholeOf(const PackedLayout& layout, const float* weights, bool transposed) {
  return {const_cast<float*>(weights), transposed ? 1 : layout.groups * layout.columns, transposed ? layout.depth : 1};
}

PackedFloatWeights PackConstant(PlanBuilder& builder, Value weights, bool transposed, bool may_narrow,
                                PackedLayout layout) {
  const FloatKernels& kernels = builder.machine().floats;
  const Blob source = weights->constant->Read();
  const float* values = source.as<float>().data();
  if (may_narrow && layout.columns % kStrip == 0) layout.storage = kernels.narrowest(values, weights.count());
  const auto bytes = builder.weights().AllocatePacked(layout.OffsetOf(layout.strips()) * layout.element_size());
  std::vector<float> wide(layout.storage == Storage::kFloat ? 0 : layout.depth * kStrip);
  for (int64_t strip = 0; strip < layout.strips(); ++strip) {
    void* target = bytes.get() + layout.OffsetOf(strip) * layout.element_size();
    float* floats = wide.empty() ? static_cast<float*>(target) : wide.data();
    layout.PackStrip(kernels, WholeOf(layout, values, transposed), strip, floats);
    kernels.flush(floats, layout.OffsetOf(strip + 1) - layout.OffsetOf(strip));
    if (!wide.empty()) kernels.narrow(layout.storage, wide.data(), std::ssize(wide), target);
  }
  return {layout.storage, bytes};
}

}  // namespace

PackedLayout::PackedLayout(const Machine& machine, int64_t group_count, int64_t rows, int64_t group_columns,
                           int64_t unit)
    : groups(group_count),
      depth(rows),
      columns(group_columns),
      lanes(machine.floats.lanes),
      by_columns(columns <= kFewColumns && (unit > 1 ? unit : depth) >= 4 * columns && depth >= 16 * columns) {
  if (by_columns) lanes = 1;
  // A block of weights is kept to an eighth of the second-level cache. That must hold this block and the next, beside
  // the rows of the left operand and of the result.
  const int64_t deepest = std::max<int64_t>(machine.caches.level2 / 8 / (kStrip * sizeof(float)) / unit, 1) * unit;
  block_depth = std::min(RoundUp(CeilDiv(depth, CeilDiv(depth, deepest)), unit > 1 ? unit : 16), depth);
}

IndexRange PackedLayout::ColumnsOf(int64_t strip) const {
  const int64_t group = GroupOf(strip), first = (strip - group * CeilDiv(columns, kStrip)) * kStrip;
  return {group * columns + first, group * columns + std::min(first + kStrip, columns)};
}

int64_t PackedLayout::OffsetOf(int64_t strip) const {
  return (GroupOf(strip) * RoundUp(columns, lanes) + strip % CeilDiv(columns, kStrip) * kStrip) * depth;
}

void PackedLayout::PackStrip(const FloatKernels& kernels, const Block& source, int64_t strip, float* packed) const {
  const IndexRange range = ColumnsOf(strip);
  for (int64_t k = 0; k < depth; k += block_depth) {
    float* corner = static_cast<float*>(source.data) + k * source.row_stride + range.begin * source.column_stride;
    const int64_t rows = std::min(block_depth, depth - k);
    float* target = packed + k * RoundUp(range.size(), lanes);
    if (by_columns) {
      CopyBlock(kernels, sizeof(float), {corner, source.column_stride, source.row_stride}, {target, rows, 1}, columns,
                rows);
    } else {
      kernels.pack({corner, source.row_stride, source.column_stride}, rows, range.size(), target);
    }
  }
}

void PackedLayout::Multiply(const FloatKernels& kernels, Gemm p, std::span<const std::byte> next) const {
  const Bounds bounds = std::exchange(p.bounds, {});
  const Gemm::ColdMatrix afterwards = p.cold[1];
  const int64_t row_bytes = RoundUp(p.columns, lanes) * element_size();
  p.storage = storage;
  for (int64_t left = depth; left > 0; left -= block_depth) {
    const int64_t block = std::min(block_depth, left);
    const bool is_last = block == left;
    if (p.taps) {
      p.segments = block / p.depth;
    } else {
      p.depth = block;
    }
    if (is_last) p.bounds = bounds;
    const void* following = static_cast<const std::byte*>(p.b) + block * row_bytes;
    p.prefetch = is_last ? next.data() : following;
    p.prefetch_bytes = is_last ? std::ssize(next) : std::min(block_depth, left - block) * row_bytes;
    p.cold[1] = is_last ? afterwards : Gemm::ColdMatrix();
    (by_columns ? kernels.multiply_few : kernels.multiply)(p);
    p.cold[0] = {};
    if (p.taps) {
      p.taps += p.segments * p.a_stride;
    } else {
      p.a += block;
    }
    p.b = following;
    p.bias = nullptr;
    p.addend = p.c;
    p.addend_stride = p.c_stride;
  }
}

Ref PackWeights(PlanBuilder& builder, Value weights, bool transposed, bool may_narrow, PackedLayout& layout) {
  if (!weights.is_constant()) {
    const Ref source = builder.ReadDense(weights);
    const Ref packed = builder.Temporary(sizeof(float), {layout.OffsetOf(layout.strips())}).at;
    builder.AddStep("pack", [=](const Run& run) {
      const Block block = WholeOf(layout, run.Get(source), transposed);
      run.team.ForRanges(layout.strips(), layout.depth * kStrip, [&](IndexRange strips, Worker&) {
        for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
          layout.PackStrip(run.machine.floats, block, strip, run.Get(packed) + layout.OffsetOf(strip));
        }
      });
    });
    return packed;
  }
  backend::WeightKey key("packed floats");
  key.Add(weights->constant->key())
      .Add({transposed, may_narrow, layout.groups, layout.depth, layout.block_depth, layout.by_columns});
  const auto packed = builder.weights().Get<PackedFloatWeights>(key.digest(), [&] {
    return std::make_shared<PackedFloatWeights>(PackConstant(builder, weights, transposed, may_narrow, layout));
  });
  layout.storage = packed->storage;
  return builder.Keep(packed, packed->bytes.get());
}

}  // namespace hb::cpu
