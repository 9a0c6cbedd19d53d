#include "backends/cpu/steps/packed.h"

namespace hb::cpu {

Packing::Packing(const Machine& machine, int64_t group_count, int64_t rows, int64_t group_columns, int64_t unit)
    : groups(group_count), depth(rows), columns(group_columns), lanes(machine.floats.lanes) {
  // The second-level cache holds this block and the next, beside the rows of the left operand and of the result.
  const int64_t deepest = std::max<int64_t>(machine.caches.level2 / 8 / (kStrip * sizeof(float)) / unit, 1) * unit;
  block_depth = std::min(RoundUp(CeilDiv(depth, CeilDiv(depth, deepest)), unit > 1 ? unit : 16), depth);
}

Range Packing::ColumnsOf(int64_t strip) const {
  const int64_t group = GroupOf(strip), first = (strip - group * CeilDiv(columns, kStrip)) * kStrip;
  return {group * columns + first, group * columns + std::min(first + kStrip, columns)};
}

int64_t Packing::OffsetOf(int64_t strip) const {
  return (GroupOf(strip) * RoundUp(columns, lanes) + strip % CeilDiv(columns, kStrip) * kStrip) * depth;
}

void Packing::PackStrip(const FloatKernels& kernels, const Block& source, int64_t strip, float* packed) const {
  const Range range = ColumnsOf(strip);
  for (int64_t k = 0; k < depth; k += block_depth) {
    float* corner = static_cast<float*>(source.data) + k * source.row_stride + range.begin * source.column_stride;
    kernels.pack({corner, source.row_stride, source.column_stride}, std::min(block_depth, depth - k), range.size(),
                 packed + k * RoundUp(range.size(), lanes));
  }
}

void Packing::Multiply(const FloatKernels& kernels, Gemm p, const float* next) const {
  const Bounds bounds = std::exchange(p.bounds, {});
  const int64_t width = RoundUp(p.columns, lanes);
  for (int64_t left = depth; left > 0; left -= block_depth) {
    const int64_t block = std::min(block_depth, left);
    const bool is_last = block == left;
    if (p.taps) {
      p.segments = block / p.depth;
    } else {
      p.depth = block;
    }
    if (is_last) p.bounds = bounds;
    p.upcoming = is_last ? next : p.b + block * width;
    p.upcoming_bytes = p.upcoming ? std::min(block_depth, is_last ? depth : left - block) * width * sizeof(float) : 0;
    kernels.multiply(p);
    if (p.taps) {
      p.taps += p.segments;
    } else {
      p.a += block;
    }
    p.b += block * width;
    p.bias = nullptr;
    p.addend = p.c;
    p.addend_stride = p.c_stride;
  }
}

Ref PackWeights(Builder& builder, Value weights, bool transposed, const Packing& packing) {
  const auto pack = [=](const FloatKernels& kernels, const std::byte* data, Range strips, void* packed) {
    const Block source{const_cast<std::byte*>(data), transposed ? 1 : packing.groups * packing.columns,
                       transposed ? packing.depth : 1};
    for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
      packing.PackStrip(kernels, source, strip, static_cast<float*>(packed) + packing.OffsetOf(strip));
    }
  };
  const int64_t size = packing.OffsetOf(packing.strips());
  if (!weights.is_constant()) {
    const Ref source = builder.ReadDense(weights), packed = builder.Temporary(sizeof(float), {size}).at;
    builder.AddStep("pack", [=](const Run& run) {
      run.team.ForRanges(packing.strips(), packing.depth * kStrip, [&](Range strips, Worker&) {
        pack(run.machine.floats, run.Get<std::byte>(source), strips, run.Get(packed));
      });
    });
    return packed;
  }
  backend::WeightKey key("packed floats");
  key.Add(weights->constant->key()).Add({transposed, packing.groups, packing.depth, packing.block_depth});
  const auto packed = builder.weights().Get<std::byte>(key.digest(), [&] {
    auto memory = builder.weights().AllocatePacked(size * sizeof(float));
    pack(builder.machine().floats, weights->constant->Read().data(), {0, packing.strips()}, memory.get());
    return memory;
  });
  return builder.Keep(packed, packed.get());
}

}  // namespace hb::cpu
