#include "backends/cpu/ops/quantized/packing.h"

#include <cstring>

namespace hb::cpu::quantized {
namespace {

int32_t AsPacked(DType dtype, int32_t quantized) { return dtype == DType::kUInt8 ? quantized - 128 : quantized; }

// MatMulInteger's constant weights arrive as int32, with their zero points subtracted. This finds for each column a
// zero point that brings it back into a signed byte, and returns those bytes. The blob is empty if a column fits none.
Blob AsBytes(std::span<const int32_t> levels, int64_t columns, bool transposed, std::vector<int32_t>& zero_points) {
  const int64_t inner = transposed ? std::ssize(levels) / columns : columns;
  const auto for_each = [&](auto visit) {
    for (int64_t first = 0, outer = 0; first < std::ssize(levels); first += inner, ++outer) {
      for (int64_t i = 0; i < inner; ++i) visit(first + i, transposed ? outer : i);
    }
  };
  std::vector<int32_t> lowest(columns), highest(columns);
  for_each([&](int64_t i, int64_t column) {
    lowest[column] = std::min(lowest[column], levels[i]);
    highest[column] = std::max(highest[column], levels[i]);
  });
  zero_points.resize(columns);
  for (int64_t j = 0; j < columns; ++j) {
    if (int64_t{highest[j]} - lowest[j] > 255) return {};
    zero_points[j] = std::clamp(0, -128 - lowest[j], 127 - highest[j]);
  }
  const auto bytes = Allocate(levels.size());
  for_each(
      [&](int64_t i, int64_t column) { bytes.get()[i] = static_cast<std::byte>(levels[i] + zero_points[column]); });
  return {bytes, levels.size()};
}

}  // namespace

QPackedLayout::QPackedLayout(const QGemmKernels& gemm_kernels, int64_t group_count, int64_t segment_count,
                             int64_t segment_length, int64_t group_columns)
    : kernels(gemm_kernels),
      groups(group_count),
      segments(segment_count),
      length(segment_length),
      columns(group_columns),
      depth(segments * RoundUp(length, kernels.group)),
      group_strips(CeilDiv(columns, kernels.strip)) {
  SectionLayout sections;
  sections.Add(OffsetOf(strips()) + AmxKernels::kReach);
  sums_offset = sections.Add(groups * columns * 4);
  zero_points_offset = sections.Add(groups * columns * 4);
  scales_offset = sections.Add(groups * columns * 4);
  bytes = sections.bytes;
}

IndexRange QPackedLayout::ColumnsOf(int64_t strip) const {
  const int64_t group = GroupOf(strip), first = (strip - group * group_strips) * kernels.strip;
  return {group * columns + first, group * columns + std::min(first + kernels.strip, columns)};
}

int64_t QPackedLayout::OffsetOf(int64_t strip) const {
  if (groups == 1 && strip < group_strips) return strip * kernels.strip * depth;
  return (strip / group_strips * RoundUp(columns, kernels.lanes) + strip % group_strips * kernels.strip) * depth;
}

void QPackedLayout::PackStrip(const Block& source, DType dtype, std::span<const int32_t> zero_points, int64_t strip,
                              std::byte* memory) const {
  const IndexRange range = ColumnsOf(strip);
  auto *sums = SectionAt<int32_t>(memory, sums_offset), *zeros = SectionAt<int32_t>(memory, zero_points_offset);
  const Block corner{static_cast<std::byte*>(source.data) + range.begin * source.column_stride, source.row_stride,
                     source.column_stride};
  kernels.pack(corner, dtype, segments, length, range.size(), SectionAt<int8_t>(memory, OffsetOf(strip)),
               sums + range.begin);
  for (int64_t j = range.begin; j < range.end; ++j) {
    zeros[j] = AsPacked(dtype, zero_points[zero_points.size() == 1 ? 0 : j]);
    sums[j] -= static_cast<int32_t>(segments * length * zeros[j]);
  }
}

bool IsSymmetric(DType dtype, std::span<const int32_t> zero_points) {
  return std::all_of(zero_points.begin(), zero_points.end(), [&](int32_t zero) { return AsPacked(dtype, zero) == 0; });
}

std::shared_ptr<const PackedWeights> PackConstant(WeightStore& store, const QPackedLayout& layout, Value weights,
                                                  bool transposed) {
  backend::WeightKey key = KeyOf("packed integers", weights);
  key.Add({transposed, layout.groups, layout.segments, layout.length});
  return store.Get<PackedWeights>(key.digest(), [&]() -> std::shared_ptr<PackedWeights> {
    const int64_t columns = layout.groups * layout.columns, depth = layout.segments * layout.length;
    const Quant* quant = weights.quant().get();
    Blob quantized = weights->constant->Read();
    std::vector<int32_t> zero_points = quant ? quant->zero_points : std::vector<int32_t>();
    if (!quant) quantized = AsBytes(quantized.as<int32_t>(), columns, transposed, zero_points);
    if (quantized.size == 0) return nullptr;
    const DType dtype = quant ? weights.dtype() : DType::kInt8;
    const Block source{const_cast<std::byte*>(quantized.data()), transposed ? 1 : columns, transposed ? depth : 1};
    const auto memory = store.AllocatePacked(layout.bytes);
    std::memset(memory.get() + layout.sums_offset, 0, layout.bytes - layout.sums_offset);
    for (int64_t strip = 0; strip < layout.strips(); ++strip) {
      layout.PackStrip(source, dtype, zero_points, strip, memory.get());
    }
    for (int64_t j = 0; j < columns; ++j) {
      SectionAt<float>(memory.get(), layout.scales_offset)[j] = quant ? quant->scales[quant->per_axis() ? j : 0] : 1;
    }
    return std::make_shared<PackedWeights>(PackedWeights{memory, IsSymmetric(dtype, zero_points)});
  });
}

}  // namespace hb::cpu::quantized
