#include "backends/cpu/ops/float/packing.h"

namespace hb::cpu {
namespace {

struct Packed {
  Storage storage;
  std::shared_ptr<std::byte> bytes;
};

Block WholeOf(const Packing& packing, const float* weights, bool transposed) {
  return {const_cast<float*>(weights), transposed ? 1 : packing.groups * packing.columns,
          transposed ? packing.depth : 1};
}

Packed PackConstant(Builder& builder, Value weights, bool transposed, bool may_narrow, Packing packing) {
  const FloatKernels& kernels = builder.machine().floats;
  const Blob source = weights->constant->Read();
  const float* values = source.as<float>().data();
  if (may_narrow && packing.columns % kStrip == 0) packing.storage = kernels.narrowest(values, weights.count());
  const auto bytes = builder.weights().AllocatePacked(packing.OffsetOf(packing.strips()) * packing.element_size());
  std::vector<float> wide(packing.storage == Storage::kFloat ? 0 : packing.depth * kStrip);
  for (int64_t strip = 0; strip < packing.strips(); ++strip) {
    void* target = bytes.get() + packing.OffsetOf(strip) * packing.element_size();
    packing.PackStrip(kernels, WholeOf(packing, values, transposed), strip,
                      wide.empty() ? static_cast<float*>(target) : wide.data());
    if (!wide.empty()) kernels.narrow(packing.storage, wide.data(), std::ssize(wide), target);
  }
  return {packing.storage, bytes};
}

}  // namespace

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

void Packing::Multiply(const FloatKernels& kernels, Gemm p, const void* next) const {
  const Bounds bounds = std::exchange(p.bounds, {});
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
    p.upcoming = is_last ? next : following;
    p.upcoming_bytes = p.upcoming ? std::min(block_depth, is_last ? depth : left - block) * row_bytes : 0;
    kernels.multiply(p);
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

Ref PackWeights(Builder& builder, Value weights, bool transposed, bool may_narrow, Packing& packing) {
  if (!weights.is_constant()) {
    const Ref source = builder.ReadDense(weights);
    const Ref packed = builder.Temporary(sizeof(float), {packing.OffsetOf(packing.strips())}).at;
    builder.AddStep("pack", [=](const Run& run) {
      const Block block = WholeOf(packing, run.Get(source), transposed);
      run.team.ForRanges(packing.strips(), packing.depth * kStrip, [&](Range strips, Worker&) {
        for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
          packing.PackStrip(run.machine.floats, block, strip, run.Get(packed) + packing.OffsetOf(strip));
        }
      });
    });
    return packed;
  }
  backend::WeightKey key("packed floats");
  key.Add(weights->constant->key()).Add({transposed, may_narrow, packing.groups, packing.depth, packing.block_depth});
  const auto packed = builder.weights().Get<Packed>(key.digest(), [&] {
    return std::make_shared<Packed>(PackConstant(builder, weights, transposed, may_narrow, packing));
  });
  packing.storage = packed->storage;
  return builder.Keep(packed, packed->bytes.get());
}

}  // namespace hb::cpu
