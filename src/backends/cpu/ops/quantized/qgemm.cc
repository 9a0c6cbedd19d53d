#include "backends/cpu/ops/quantized/qgemm.h"

#include <cstring>

namespace hb::cpu::integer {
namespace {

constexpr int64_t kMostRows = 432;

// The input that `count` outputs read.
int64_t Extent(const Axis& axis, int64_t count) {
  return (count - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
}

// What a strided window of one tap skips need not be staged.
void DropSkipped(Axis& axis, int64_t& stride) {
  if (axis.taps > 1 || axis.IsPadded()) return;
  stride *= std::exchange(axis.stride, 1);
  axis.input = axis.output;
}

}  // namespace

Image ImageOfMatrix(DType dtype, int64_t rows, int64_t columns, int64_t stride) {
  return {{1, {1, 1, 1, 1, 1, 0}, {rows, rows, 1, 1, 1, 0}}, dtype, columns, 0, 0, stride};
}

Product::Product(const Machine& machine, const Image& image, const Packing& packing, bool is_symmetric)
    : row_kernels_(RowKernelsOf(machine)),
      image_(image),
      packing_(packing),
      is_symmetric_(is_symmetric),
      is_wide_(SizeOf(image.dtype) == 2),
      planes_(is_wide_ && packing.kernels.form != Form::kWords ? 2 : 1),
      value_bytes_(packing.kernels.form == Form::kWords ? 2 : 1) {
  const ProductKernels& kernels = packing.kernels;
  auto& [batch, y, x] = image_.window;
  DropSkipped(y, image_.line_stride);
  DropSkipped(x, image_.pixel_stride);
  const DType native = kernels.form == Form::kUnsignedBytes ? DType::kUInt8
                       : kernels.form == Form::kSignedBytes ? DType::kInt8
                                                            : DType::kInt16;
  const bool spans_are_there = packing.length % kernels.group == 0 &&
                               (packing.length <= image.channels || image_.pixel_stride == image.channels);
  is_staged_ = image.dtype != native || y.IsPadded() || x.IsPadded() || !spans_are_there;

  const int64_t row_bytes = image.channels * y.stride * x.stride * value_bytes_ * planes_;
  const int64_t rows = std::clamp(machine.caches.level2 / 4 / row_bytes, kRows, kMostRows), unit = kernels.tile_rows;
  const int64_t units = CeilDiv(x.output, unit);
  coarsest_ = {CeilDiv(y.output, std::max<int64_t>(rows / x.output, 1)), CeilDiv(units, rows / unit)};
  const int64_t height = CeilDiv(y.output, coarsest_.down);
  const int64_t width = std::min(x.output, CeilDiv(units, coarsest_.across) * unit);
  most_rows_ = height * width;

  pixel_bytes_ = (is_staged_ ? image.channels : image_.pixel_stride) * value_bytes_;
  line_bytes_ = is_staged_ ? RoundUp(Extent(x, width) * pixel_bytes_, 64) : image_.line_stride * value_bytes_;
  if (is_staged_) plane_bytes_ = Extent(y, height) * line_bytes_ + kSlack;
  FindSpans(line_bytes_, pixel_bytes_);

  Parts parts;
  parts.Add(most_rows_ * planes_ * sizeof(int64_t));
  row_sums_offset_ = parts.Add(is_symmetric ? 0 : packing.groups * most_rows_ * sizeof(int32_t));
  plane_sums_offset_ = parts.Add(most_rows_ * planes_ * sizeof(int32_t));
  staged_offset_ = parts.Add(planes_ * plane_bytes_);
  scratch_bytes_ = parts.bytes;
}

void Product::FindSpans(int64_t line_bytes, int64_t pixel_bytes) {
  const auto& [batch, y, x] = image_.window;
  const int64_t across = packing_.segments / y.taps, bytes = packing_.depth / packing_.segments * value_bytes_;
  const int64_t longest = is_wide_ && planes_ == 1 ? kLongestSpan * value_bytes_ : bytes;
  for (int64_t segment = 0; segment < packing_.segments; ++segment) {
    const int64_t start = segment / across * y.dilation * line_bytes + segment % across * x.dilation * pixel_bytes;
    segment_starts_.push_back(start);
    for (int64_t done = 0; done < bytes; done += longest) {
      spans_.push_back({start + done, start + std::min(done + longest, bytes)});
    }
  }
}

Cut Product::CutFor(int64_t threads) const {
  const Window& window = image_.window;
  // Each thread reads all of one operand and its share of the other, so the larger one is shared out.
  const int64_t columns = packing_.groups * packing_.columns;
  const bool by_strips = packing_.depth * columns > window.pixels() * (image_.channels + columns) * planes_;
  Cut cut = coarsest_;
  const auto is_even = [&] {
    const int64_t patches = PatchCount(cut), tasks = patches * packing_.strips();
    return (by_strips ? tasks : patches) % threads == 0 || (by_strips ? tasks : 2 * patches) >= 16 * threads;
  };
  while (!is_even() && window.pixels() >= PatchCount(cut) * 4 * packing_.kernels.tile_rows) {
    ++(cut.down < window.y.output ? cut.down : cut.across);
  }
  return cut;
}

Patch Product::PatchAt(const Cut& cut, int64_t index) const {
  const Window& window = image_.window;
  const int64_t band = index / cut.across;
  return {band / cut.down, Share(window.y.output, cut.down, band % cut.down),
          Share(window.x.output, cut.across, index % cut.across, packing_.kernels.tile_rows)};
}

void Product::Fill(int32_t zero_point, int64_t pixels, std::byte* staged) const {
  const int64_t count = pixels * image_.channels;
  if (count == 0) return;
  const Form form = packing_.kernels.form;
  if (form == Form::kWords) {
    const auto word = static_cast<int16_t>(InForm(form, image_.dtype, zero_point));
    std::memcpy(staged, &word, 2);
    for (int64_t done = 2; done < 2 * count; done *= 2)
      std::memcpy(staged + done, staged, std::min(done, 2 * count - done));
    return;
  }
  const int32_t bytes =
      InForm(Form::kUnsignedBytes, image_.dtype, zero_point) ^ (form == Form::kSignedBytes ? 0x8080 : 0);
  if (is_wide_) std::memset(staged, bytes >> 8, count);
  std::memset(staged + (is_wide_ ? plane_bytes_ : 0), bytes & 255, count);
}

void Product::Stage(const std::byte* source, int32_t zero_point, const Patch& patch, std::byte* staged) const {
  const auto& [batch, y, x] = image_.window;
  const int64_t top = y.Source(patch.y.begin, 0), left = x.Source(patch.x.begin, 0), width = Extent(x, patch.x.size());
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
    packing_.kernels.stage(source + first * (is_wide_ ? 2 : 1),
                           {image_.dtype, inside, image_.channels, image_.pixel_stride}, staged + before * pixel_bytes_,
                           plane_bytes_);
    Fill(zero_point, width - before - inside, staged + (before + inside) * pixel_bytes_);
  }
}

const std::byte* Product::Origin(const std::byte* source, const std::byte* scratch, int64_t group) const {
  return (is_staged_ ? scratch + staged_offset_ : source) + group * packing_.length * value_bytes_;
}

void Product::SumRows(const std::byte* source, int64_t rows, std::byte* scratch) const {
  auto* plane_sums = PartAt<int32_t>(scratch, plane_sums_offset_);
  for (int64_t group = 0; group < packing_.groups; ++group) {
    int32_t* sums = PartAt<int32_t>(scratch, row_sums_offset_) + group * most_rows_;
    packing_.kernels.sum_rows({Origin(source, scratch, group), PartAt<int64_t>(scratch, 0), rows * planes_},
                              segment_starts_.data(), packing_.segments, packing_.length,
                              planes_ == 2 ? plane_sums : sums);
    for (int64_t i = 0; planes_ == 2 && i < rows; ++i) sums[i] = 256 * plane_sums[2 * i] + plane_sums[2 * i + 1];
  }
}

void Product::Load(const std::byte* source, int32_t zero_point, const Patch& patch, std::byte* scratch) const {
  const int64_t line_step = image_.window.y.stride * line_bytes_, pixel_step = image_.window.x.stride * pixel_bytes_;
  int64_t corner = 0;
  if (is_staged_) {
    Stage(source, zero_point, patch, scratch + staged_offset_);
  } else {
    corner = patch.image * image_.image_stride * value_bytes_ + patch.y.begin * line_step + patch.x.begin * pixel_step;
  }
  auto* row = PartAt<int64_t>(scratch, 0);
  const int64_t planes = planes_, plane_bytes = plane_bytes_, width = patch.x.size();
  for (int64_t line = 0; line < patch.y.size(); ++line) {
    for (int64_t i = 0, offset = corner + line * line_step; i < width; ++i, offset += pixel_step) {
      *row++ = offset;
      if (planes == 2) *row++ = offset + plane_bytes;
    }
  }
  if (!is_symmetric_) SumRows(source, patch.y.size() * width, scratch);
}

void Product::Multiply(const std::byte* source, int32_t zero_point, const Patch& patch, const std::byte* scratch,
                       const RightOperand& right, int64_t strip, int64_t next_strip, const Pipeline& pipeline,
                       const Places& places) const {
  const ProductKernels& kernels = packing_.kernels;
  const Window& window = image_.window;
  const Range columns = packing_.ColumnsOf(strip);
  const int64_t group = packing_.GroupOf(strip), rows = patch.y.size() * patch.x.size();
  const int64_t first_row = (patch.image * window.y.output + patch.y.begin) * window.x.output + patch.x.begin;
  const Correction correction{InForm(kernels.form, image_.dtype, zero_point),
                              PartAt<int32_t>(right.packed, packing_.sums_offset),
                              is_symmetric_ ? nullptr : PartAt<int32_t>(right.packed, packing_.zero_points_offset),
                              right.has_scales ? PartAt<float>(right.packed, packing_.scales_offset) : nullptr,
                              right.bias,
                              right.bias_factor,
                              is_wide_};
  // The sums of a chunk of rows wait in the first-level cache. The last chunk takes in what would be a short one.
  constexpr int64_t kLongestChunk = kRows + kRows / 2;
  alignas(64) int32_t sums[kLongestChunk * kWidestStrip];
  const int64_t chunk = is_wide_ ? kRows / 2 : kRows;
  const int64_t next_bytes = next_strip == strip ? 0 : packing_.ColumnsOf(next_strip).size() * packing_.depth;
  const int64_t bytes_per_row = CeilDiv(next_bytes, rows);
  Dots dots{.a = Origin(source, scratch, group),
            .spans = spans_.data(),
            .span_count = std::ssize(spans_),
            .depth = packing_.depth,
            .b = PartAt<int8_t>(right.packed, packing_.OffsetOf(strip)),
            .columns = columns.size(),
            .sums = sums,
            .splits = is_wide_,
            .upcoming = PartAt<int8_t>(right.packed, packing_.OffsetOf(next_strip))};
  const int32_t* row_sums = is_symmetric_ ? nullptr : PartAt<int32_t>(scratch, row_sums_offset_) + group * most_rows_;
  for (int64_t row = 0, count = 0; row < rows; row += count, dots.upcoming += dots.upcoming_bytes) {
    count = rows - row > chunk + chunk / 2 ? chunk : rows - row;
    dots.rows = PartAt<int64_t>(scratch, 0) + row * planes_;
    dots.row_count = count * planes_;
    dots.upcoming_bytes = count * bytes_per_row;
    kernels.multiply(dots);
    row_kernels_.requantize({.row = first_row + row,
                             .column = columns.begin,
                             .rows = count,
                             .columns = columns.size(),
                             .values = {sums, kernels.strip, 1},
                             .factor = right.factor,
                             .correction = &correction,
                             .row_sums = row_sums ? row_sums + row : nullptr},
                            pipeline, places);
  }
}

}  // namespace hb::cpu::integer
