#include "backends/cpu/ops/quantized/qgemm.h"

#include <cstring>

namespace hb::cpu::quantized {
namespace {

constexpr int64_t kMostRows = 432;

// How many input indices `count` consecutive outputs span.
int64_t Extent(const WindowAxis& axis, int64_t count) {
  return (count - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
}

// A window of one tap with a stride skips input, which need not be staged. This folds its stride into that of memory.
void DropSkipped(WindowAxis& axis, int64_t& stride) {
  if (axis.taps > 1 || axis.IsPadded()) return;
  stride *= std::exchange(axis.stride, 1);
  axis.input = axis.output;
}

}  // namespace

Image ImageOfMatrix(DType dtype, int64_t rows, int64_t columns, int64_t stride) {
  return {{1, {1, 1, 1, 1, 1, 0}, {rows, rows, 1, 1, 1, 0}}, dtype, columns, 0, 0, stride};
}

QGemm::QGemm(const Machine& machine, const Image& image, const QPackedLayout& layout, bool is_symmetric)
    : row_kernels_(machine.quantized_rows),
      image_(image),
      layout_(layout),
      is_symmetric_(is_symmetric),
      is_wide_(SizeOf(image.dtype) == 2),
      planes_(is_wide_ && layout.kernels.lhs_format != LhsFormat::kWords ? 2 : 1),
      value_bytes_(layout.kernels.lhs_format == LhsFormat::kWords ? 2 : 1) {
  const QGemmKernels& kernels = layout.kernels;
  auto& [batch, y, x] = image_.window;
  DropSkipped(y, image_.line_stride);
  DropSkipped(x, image_.pixel_stride);
  const DType native = kernels.lhs_format == LhsFormat::kUnsignedBytes ? DType::kUInt8
                       : kernels.lhs_format == LhsFormat::kSignedBytes ? DType::kInt8
                                                                       : DType::kInt16;
  const bool spans_are_there =
      layout.length % kernels.group == 0 && (layout.length <= image.channels || image_.pixel_stride == image.channels);
  is_staged_ = image.dtype != native || y.IsPadded() || x.IsPadded() || !spans_are_there;

  if (machine.amx && image.window.pixels() * planes_ >= AmxKernels::kRows && layout.depth >= AmxKernels::kDepth) {
    amx_ = machine.amx;
    // An odd number of cache lines keeps the rows of a tile out of each other's cache sets.
    gathered_stride_ = RoundUp(layout.depth, AmxKernels::kDepth) | 64;
  }
  tile_rows_ = amx_ ? AmxKernels::kRows : kernels.tile_rows;

  const int64_t row_bytes =
      (amx_ ? layout.groups * gathered_stride_ : image.channels * y.stride * x.stride * value_bytes_) * planes_;
  const int64_t rows = std::clamp(machine.caches.level2 / 4 / row_bytes, kRows, kMostRows), unit = tile_rows_;
  const int64_t units = CeilDiv(x.output, unit);
  coarsest_ = {CeilDiv(y.output, std::max<int64_t>(rows / x.output, 1)), CeilDiv(units, rows / unit)};
  const int64_t height = CeilDiv(y.output, coarsest_.down);
  const int64_t width = std::min(x.output, CeilDiv(units, coarsest_.across) * unit);
  most_rows_ = height * width;

  pixel_bytes_ = (is_staged_ ? image.channels : image_.pixel_stride) * value_bytes_;
  line_bytes_ = is_staged_ ? RoundUp(Extent(x, width) * pixel_bytes_, 64) : image_.line_stride * value_bytes_;
  if (is_staged_) plane_bytes_ = Extent(y, height) * line_bytes_ + kSlack;
  FindSpans(line_bytes_, pixel_bytes_);

  SectionLayout sections;
  sections.Add(most_rows_ * planes_ * sizeof(int64_t));
  row_sums_offset_ = sections.Add(is_symmetric ? 0 : layout.groups * most_rows_ * sizeof(int32_t));
  plane_sums_offset_ = sections.Add(most_rows_ * planes_ * sizeof(int32_t));
  staged_offset_ = sections.Add(planes_ * plane_bytes_);
  gathered_group_bytes_ = RoundUp(most_rows_ * planes_, AmxKernels::kRows) * gathered_stride_;
  gathered_offset_ = sections.Add(layout.groups * gathered_group_bytes_);
  scratch_bytes_ = sections.bytes;
}

void QGemm::FindSpans(int64_t line_bytes, int64_t pixel_bytes) {
  const auto& [batch, y, x] = image_.window;
  const int64_t across = layout_.segments / y.taps, bytes = layout_.depth / layout_.segments * value_bytes_;
  const int64_t longest = is_wide_ && planes_ == 1 ? kLongestSpan * value_bytes_ : bytes;
  for (int64_t segment = 0; segment < layout_.segments; ++segment) {
    const int64_t start = segment / across * y.dilation * line_bytes + segment % across * x.dilation * pixel_bytes;
    segment_starts_.push_back(start);
    for (int64_t done = 0; done < bytes; done += longest) {
      spans_.push_back({start + done, start + std::min(done + longest, bytes)});
    }
  }
}

Tiling QGemm::TilingFor(const Team& team) const {
  const int64_t threads = team.size();
  const SlidingWindow& window = image_.window;
  // Each thread reads all of one operand and only its share of the other, so the larger one is shared out.
  const int64_t columns = layout_.groups * layout_.columns;
  const bool by_strips = layout_.depth * columns > window.pixels() * (image_.channels + columns) * planes_;
  Tiling tiling = coarsest_;
  const auto is_even = [&] {
    const int64_t patches = PatchCount(tiling), tasks = patches * layout_.strips();
    if (tasks < team.least_tasks()) return false;
    return (by_strips ? tasks : patches) % threads == 0 || (by_strips ? tasks : 2 * patches) >= 16 * threads;
  };
  while (!is_even() && window.pixels() >= PatchCount(tiling) * 4 * tile_rows_) {
    ++(tiling.down < window.y.output ? tiling.down : tiling.across);
  }
  return tiling;
}

Patch QGemm::PatchAt(const Tiling& tiling, int64_t index) const {
  const SlidingWindow& window = image_.window;
  const int64_t band = index / tiling.across;
  return {band / tiling.down, Share(window.y.output, tiling.down, band % tiling.down),
          Share(window.x.output, tiling.across, index % tiling.across, tile_rows_)};
}

void QGemm::Fill(int32_t zero_point, int64_t pixels, std::byte* staged) const {
  const int64_t count = pixels * image_.channels;
  if (count == 0) return;
  const LhsFormat lhs_format = layout_.kernels.lhs_format;
  if (lhs_format == LhsFormat::kWords) {
    const auto word = static_cast<int16_t>(InLhsFormat(lhs_format, image_.dtype, zero_point));
    std::memcpy(staged, &word, 2);
    for (int64_t done = 2; done < 2 * count; done *= 2)
      std::memcpy(staged + done, staged, std::min(done, 2 * count - done));
    return;
  }
  const int32_t bytes = InLhsFormat(LhsFormat::kUnsignedBytes, image_.dtype, zero_point) ^
                        (lhs_format == LhsFormat::kSignedBytes ? 0x8080 : 0);
  if (is_wide_) std::memset(staged, bytes >> 8, count);
  std::memset(staged + (is_wide_ ? plane_bytes_ : 0), bytes & 255, count);
}

void QGemm::StagePatch(const std::byte* source, int32_t zero_point, const Patch& patch, std::byte* staged) const {
  const auto& [batch, y, x] = image_.window;
  const int64_t top = y.InputIndex(patch.y.begin, 0), left = x.InputIndex(patch.x.begin, 0),
                width = Extent(x, patch.x.size());
  const int64_t before = std::clamp<int64_t>(-left, 0, width);
  const int64_t inside = std::clamp<int64_t>(x.input - left - before, 0, width - before);
  for (int64_t line = top; line < top + Extent(y, patch.y.size()); ++line, staged += line_bytes_) {
    if (!y.Inside(line) || inside == 0) {
      Fill(zero_point, width, staged);
      continue;
    }
    const int64_t first =
        patch.image * image_.image_stride + line * image_.line_stride + (left + before) * image_.pixel_stride;
    Fill(zero_point, before, staged);
    layout_.kernels.stage(source + first * (is_wide_ ? 2 : 1),
                          {image_.dtype, inside, image_.channels, image_.pixel_stride}, staged + before * pixel_bytes_,
                          plane_bytes_);
    Fill(zero_point, width - before - inside, staged + (before + inside) * pixel_bytes_);
  }
}

const std::byte* QGemm::Origin(const std::byte* source, const std::byte* scratch, int64_t group) const {
  return (is_staged_ ? scratch + staged_offset_ : source) + group * layout_.length * value_bytes_;
}

void QGemm::SumRows(const std::byte* source, int64_t rows, std::byte* scratch) const {
  auto* plane_sums = SectionAt<int32_t>(scratch, plane_sums_offset_);
  for (int64_t group = 0; group < layout_.groups; ++group) {
    int32_t* sums = SectionAt<int32_t>(scratch, row_sums_offset_) + group * most_rows_;
    layout_.kernels.sum_rows({Origin(source, scratch, group), SectionAt<int64_t>(scratch, 0), rows * planes_},
                             segment_starts_.data(), layout_.segments, layout_.length,
                             planes_ == 2 ? plane_sums : sums);
    for (int64_t i = 0; planes_ == 2 && i < rows; ++i) sums[i] = 256 * plane_sums[2 * i] + plane_sums[2 * i + 1];
  }
}

void QGemm::GatherRows(const std::byte* source, int64_t rows, std::byte* scratch) const {
  const auto* starts = SectionAt<int64_t>(scratch, 0);
  const int64_t padding = -layout_.depth & (AmxKernels::kDepth - 1);
  for (int64_t group = 0; group < layout_.groups; ++group) {
    const std::byte* origin = Origin(source, scratch, group);
    for (int64_t row = 0; row < rows * planes_; ++row) {
      std::byte* to = scratch + gathered_offset_ + group * gathered_group_bytes_ + row * gathered_stride_;
      for (const auto& [begin, end] : spans_) to = std::copy_n(origin + starts[row] + begin, end - begin, to);
      std::fill_n(to, padding, std::byte{0});
    }
  }
}

void QGemm::Load(const std::byte* source, int32_t zero_point, const Patch& patch, std::byte* scratch) const {
  const int64_t line_step = image_.window.y.stride * line_bytes_, pixel_step = image_.window.x.stride * pixel_bytes_;
  int64_t corner = 0;
  if (is_staged_) {
    StagePatch(source, zero_point, patch, scratch + staged_offset_);
  } else {
    corner = patch.image * image_.image_stride * value_bytes_ + patch.y.begin * line_step + patch.x.begin * pixel_step;
  }
  auto* row = SectionAt<int64_t>(scratch, 0);
  const int64_t planes = planes_, plane_bytes = plane_bytes_, width = patch.x.size();
  for (int64_t line = 0; line < patch.y.size(); ++line) {
    for (int64_t i = 0, offset = corner + line * line_step; i < width; ++i, offset += pixel_step) {
      *row++ = offset;
      if (planes == 2) *row++ = offset + plane_bytes;
    }
  }
  if (!is_symmetric_) SumRows(source, patch.y.size() * width, scratch);
  if (amx_) GatherRows(source, patch.y.size() * width, scratch);
}

void QGemm::Multiply(const std::byte* source, int32_t zero_point, const Patch& patch, const std::byte* scratch,
                     const PackedRhs& right, int64_t strip, int64_t next_strip, const PostOps& post_ops,
                     const PostOpBuffers& buffers) const {
  const QGemmKernels& kernels = layout_.kernels;
  const SlidingWindow& window = image_.window;
  const IndexRange columns = layout_.ColumnsOf(strip);
  const int64_t group = layout_.GroupOf(strip), rows = patch.y.size() * patch.x.size();
  const int64_t first_row = (patch.image * window.y.output + patch.y.begin) * window.x.output + patch.x.begin;
  const SumCorrection correction{InLhsFormat(kernels.lhs_format, image_.dtype, zero_point),
                                 SectionAt<int32_t>(right.packed, layout_.sums_offset),
                                 is_symmetric_ ? nullptr : SectionAt<int32_t>(right.packed, layout_.zero_points_offset),
                                 right.has_scales ? SectionAt<float>(right.packed, layout_.scales_offset) : nullptr,
                                 right.bias,
                                 right.bias_factor,
                                 is_wide_};
  // Rows go in chunks whose sums stay in the first-level cache until they are requantized. The last chunk may be half
  // as long again, so that no very short one is left.
  constexpr int64_t kLongestChunk = kRows + kRows / 2;
  alignas(64) int32_t sums[kLongestChunk * kWidestStrip];
  const int64_t chunk = (amx_ ? 2 * AmxKernels::kRows : kRows) >> (is_wide_ ? 1 : 0);
  // With one row the loads leave no room for prefetches, and the processor follows them by itself.
  const bool prefetches = next_strip != strip && rows * planes_ > 1;
  const int64_t bytes_per_row = prefetches ? CeilDiv(layout_.ColumnsOf(next_strip).size() * layout_.depth, rows) : 0;
  const int8_t* upcoming = prefetches ? SectionAt<int8_t>(right.packed, layout_.OffsetOf(next_strip)) : nullptr;
  const int32_t* row_sums =
      is_symmetric_ ? nullptr : SectionAt<int32_t>(scratch, row_sums_offset_) + group * most_rows_;
  AmxKernels::Configuration previous;
  if (amx_) amx_->borrow(previous);
  for (int64_t row = 0, count = 0; row < rows; row += count) {
    count = rows - row > chunk + chunk / 2 ? chunk : rows - row;
    QGemmArgs args{.a = Origin(source, scratch, group),
                   .rows = SectionAt<int64_t>(scratch, 0) + row * planes_,
                   .row_count = count * planes_,
                   .spans = spans_.data(),
                   .span_count = std::ssize(spans_),
                   .depth = layout_.depth,
                   .b = SectionAt<int8_t>(right.packed, layout_.OffsetOf(strip)),
                   .columns = columns.size(),
                   .sums = sums,
                   .splits = is_wide_,
                   .prefetch = upcoming + row * bytes_per_row,
                   .prefetch_bytes = count * bytes_per_row};
    if (amx_) {
      args.a = scratch + gathered_offset_ + group * gathered_group_bytes_ + row * planes_ * gathered_stride_;
      amx_->multiply(args, gathered_stride_);
    } else {
      kernels.multiply(args);
    }
    row_kernels_.requantize({.row = first_row + row,
                             .column = columns.begin,
                             .rows = count,
                             .columns = columns.size(),
                             .values = {sums, kernels.strip, 1},
                             .factor = right.factor,
                             .correction = &correction,
                             .row_sums = row_sums ? row_sums + row : nullptr},
                            post_ops, buffers);
  }
  if (amx_) amx_->give_back(previous);
}

}  // namespace hb::cpu::quantized
