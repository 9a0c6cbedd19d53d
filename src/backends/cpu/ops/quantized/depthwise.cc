// The step for quantized depthwise convolution. kernels/quantized/depthwise.h explains the interleaved "cells".
#include <cstring>

#include "backends/cpu/ops/common/window.h"
#include "backends/cpu/ops/quantized/layers.h"

namespace hb::cpu::quantized {
namespace {

// Sums of this many 16-bit by 9-bit products fit 32 bits.
constexpr int64_t kMostWideTaps = 128;
// A task's sums fill a quarter of the smallest first-level cache, and its interleaved lines about as much.
constexpr int64_t kSumsOfTask = 2048;

struct DepthwiseFilter {
  int64_t group;   // the lines in a cell: 4 as bytes, or 2 as words
  int64_t stride;  // the padded channels in `cells`, which is [groups of lines][width][channels]
  std::vector<uint32_t> cells;
  std::vector<int32_t> sums;
  std::vector<float> scales;
};

std::shared_ptr<DepthwiseFilter> MakeFilter(Value weights, bool may_use_bytes) {
  const int64_t width = weights.dim(1), channels = weights.dim(3);
  const Ints levels = LevelsOf(weights);
  const auto [lowest, highest] = std::minmax_element(levels.begin(), levels.end());
  if (*lowest < -255 || *highest > 255) return nullptr;

  const int64_t group = may_use_bytes && *lowest >= -128 && *highest <= 127 ? 4 : 2, bits = 32 / group;
  const int64_t stride = RoundUp(channels, 16);
  auto filter = std::make_shared<DepthwiseFilter>(
      DepthwiseFilter{group, stride, {}, ColumnSums(levels, channels), ColumnScales(weights)});
  filter->cells.resize(CeilDiv(weights.dim(0), group) * width * stride);
  for (int64_t i = 0; i < std::ssize(levels); ++i) {
    const int64_t channel = i % channels, x = i / channels % width, y = i / channels / width;
    const uint32_t field = static_cast<uint32_t>(levels[i]) & ((1U << bits) - 1);
    filter->cells[(y / group * width + x) * stride + channel] |= field << (y % group * bits);
  }
  return filter;
}

class DepthwiseStep {
 public:
  DepthwiseStep(PlanBuilder& builder, const QEpilogueMatch& match, const QGemmOperand& left,
                std::shared_ptr<const DepthwiseFilter> filter)
      : gemm_kernels_(builder.machine().qgemm),
        kernels_(filter->group == 4 ? gemm_kernels_.depthwise_bytes : gemm_kernels_.depthwise_words),
        filter_(std::move(filter)),
        window_(WindowOf(match.source)),
        channels_(match.source.dim(3)),
        dtype_(left.quantized.dtype()),
        size_(SizeOf(dtype_)),
        factor_(ScaleOf(left.quantized) / ScaleOf(match.source)),
        bias_factor_(1 / ScaleOf(match.source)),
        input_(builder.ReadRows(left.quantized)),
        zero_point_(builder, left),
        bias_(ReadAsFloats(builder, match.source.input(2))),
        epilogue_(builder, match, QEpilogue::kRows) {
    const WindowAxis& x = window_.x;
    // With few channels a task takes them all. A line is then one contiguous run, which wastes no vector lanes.
    task_channels_ = channels_ <= 160 ? channels_ : 64;
    const int64_t pixels = kSumsOfTask / RoundUp(task_channels_, 16);
    across_ = CeilDiv(x.output, pixels);
    task_lines_ = across_ == 1 ? pixels / x.output : 1;
    const int64_t extent = Extent(CeilDiv(x.output, across_));
    pitch_ = RoundUp(extent * task_channels_, 16) + kSlack / 4;
    tap_count_ = CeilDiv(window_.y.taps, filter_->group) * x.taps;
    padding_count_ = std::max(extent * task_channels_, std::min(extent, x.input) * std::abs(input_.stride));
    cells_offset_ = sections_.Add(tap_count_ / x.taps * pitch_ * sizeof(uint32_t));
    taps_offset_ = sections_.Add(tap_count_ * sizeof(int64_t));
    padding_offset_ = sections_.Add(padding_count_ * size_);
  }

  size_t scratch_bytes() const { return sections_.bytes; }

  void operator()(const Run& run) const {
    const int32_t zero_point = zero_point_.At(run);
    const SumCorrection correction{
        InLhsFormat(filter_->group == 4 ? gemm_kernels_.lhs_format : LhsFormat::kWords, dtype_, zero_point),
        filter_->sums.data(),
        nullptr,
        filter_->scales.data(),
        run.Get(bias_),
        bias_factor_};
    const PostOpBuffers buffers = epilogue_.At(run);
    const int64_t bands = CeilDiv(window_.lines(), task_lines_), slices = CeilDiv(channels_, task_channels_);
    run.team.ForRanges(
        bands * slices, window_.x.output * task_lines_ * task_channels_, [&](IndexRange tasks, Worker& worker) {
          if (std::exchange(worker.scratch_tag, 0) < 0) FillPadding(zero_point, worker.scratch);
          for (int64_t task = tasks.begin; task < tasks.end; ++task) {
            const int64_t line = task / slices * task_lines_, channel = task % slices * task_channels_;
            for (int64_t piece = 0; piece < across_; ++piece) {
              Compute(run, {line, std::min(line + task_lines_, window_.lines())},
                      Share(window_.x.output, across_, piece), {channel, std::min(channel + task_channels_, channels_)},
                      correction, buffers, worker.scratch);
            }
          }
        });
  }

 private:
  int64_t Extent(int64_t pixels) const {
    return window_.x.InputIndex(pixels - 1, window_.x.taps - 1) + window_.x.before + 1;
  }

  void FillPadding(int32_t zero_point, std::byte* scratch) const {
    if (size_ == 1) {
      std::memset(scratch + padding_offset_, zero_point, padding_count_);
    } else {
      std::fill_n(SectionAt<uint16_t>(scratch, padding_offset_), padding_count_, zero_point);
    }
  }

  // Fills the scratch with the cells of the input that `pixels` of the output `line` read.
  void Interleave(const std::byte* source, int64_t line, IndexRange pixels, int64_t channels,
                  std::byte* scratch) const {
    const int64_t left = window_.x.InputIndex(pixels.begin, 0), width = Extent(pixels.size());
    const int64_t before = std::clamp<int64_t>(-left, 0, width);
    const int64_t inside = std::clamp<int64_t>(window_.x.input - left - before, 0, width - before);
    const int64_t after = width - before - inside, image = line / window_.y.output, y = line - image * window_.y.output;
    const std::byte* padding = scratch + padding_offset_;
    const void* const outside[] = {padding, padding, padding, padding};
    auto* cells = SectionAt<uint32_t>(scratch, cells_offset_);
    for (int64_t first = 0; first < window_.y.taps; first += filter_->group, cells += pitch_) {
      const void* lines[] = {padding, padding, padding, padding};
      for (int64_t i = 0; i < std::min(filter_->group, window_.y.taps - first) && inside > 0; ++i) {
        const int64_t row = window_.y.InputIndex(y, first + i);
        const int64_t pixel = (image * window_.y.input + row) * window_.x.input + left + before;
        if (window_.y.Inside(row)) lines[i] = source + pixel * input_.stride * size_;
      }
      if (before > 0) kernels_.interleave(outside, {dtype_, before, channels, channels}, cells);
      kernels_.interleave(lines, {dtype_, inside, channels, input_.stride}, cells + before * channels);
      if (after > 0)
        kernels_.interleave(outside, {dtype_, after, channels, channels}, cells + (width - after) * channels);
    }
  }

  void Compute(const Run& run, IndexRange lines, IndexRange pixels, IndexRange channels,
               const SumCorrection& correction, const PostOpBuffers& buffers, std::byte* scratch) const {
    const WindowAxis& x = window_.x;
    auto* taps = SectionAt<int64_t>(scratch, taps_offset_);
    for (int64_t t = 0, start = 0; t < tap_count_; start += pitch_) {
      for (int64_t i = 0; i < x.taps; ++i) taps[t++] = start + i * x.dilation * channels.size();
    }
    alignas(64) int32_t sums[kSumsOfTask];
    const int64_t stride = RoundUp(channels.size(), 16);
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      Interleave(run.Get<std::byte>(input_.at) + channels.begin * size_, line, pixels, channels.size(), scratch);
      kernels_.convolve({SectionAt<uint32_t>(scratch, cells_offset_), taps, tap_count_, x.stride * channels.size(),
                         pixels.size(), channels.size(), filter_->cells.data() + channels.begin, filter_->stride,
                         sums + (line - lines.begin) * pixels.size() * stride, stride});
    }
    run.machine.quantized_rows.requantize({.row = lines.begin * x.output + pixels.begin,
                                           .column = channels.begin,
                                           .rows = lines.size() * pixels.size(),
                                           .columns = channels.size(),
                                           .values = {sums, stride, 1},
                                           .factor = factor_,
                                           .correction = &correction},
                                          epilogue_.post_ops, buffers);
  }

  const QGemmKernels& gemm_kernels_;
  const DepthwiseKernels& kernels_;
  std::shared_ptr<const DepthwiseFilter> filter_;
  SlidingWindow window_;
  int64_t channels_;
  DType dtype_;
  int64_t size_;
  float factor_, bias_factor_;
  Matrix input_;
  ZeroPoint zero_point_;
  Ref bias_;
  QEpilogue epilogue_;
  int64_t task_channels_, task_lines_, across_, tap_count_;
  int64_t pitch_;          // cells from one group of lines to the next
  int64_t padding_count_;  // the length of a line of zero points, which is read in place of lines outside the image
  SectionLayout sections_;
  int64_t cells_offset_, taps_offset_, padding_offset_;
};

}  // namespace

Emit SelectDepthwise(const QEpilogueMatch& match, Selection& selection) {
  const Value layer = match.source, weights = layer.input(1);
  if (!layer.is(Op::kConv) || !weights.is_constant() || weights.dim(2) != 1 ||
      layer.attrs().Int(AttrKey::kGroup) != layer.dim(3)) {
    return nullptr;
  }
  const QGemmOperand left = *QGemmOperandOf(layer, 0);
  if (left.is_wide() && weights.dim(0) * weights.dim(1) > kMostWideTaps) return nullptr;
  const bool may_use_bytes = !left.is_wide() && selection.machine.qgemm.lhs_format != LhsFormat::kWords;
  const Digest key = KeyOf("depthwise integers", weights).Add({may_use_bytes, weights.dim(0), weights.dim(1)}).digest();
  const auto filter = selection.weights.Get<DepthwiseFilter>(key, [&] { return MakeFilter(weights, may_use_bytes); });
  if (!filter) return nullptr;
  selection.absorbed.insert(selection.absorbed.end(), left.nodes.begin(), left.nodes.end());
  return [=](PlanBuilder& builder) {
    // The line of padding is read with the input's pixel stride. So an input whose pixels are reversed or broadcast is
    // copied first.
    if (builder.ReadRows(left.quantized).stride < layer.dim(3)) builder.Read(left.quantized, Layout::kDense);
    DepthwiseStep step(builder, match, left, filter);
    const size_t scratch = step.scratch_bytes();
    builder.AddStep(LabelByWidth(left.quantized, "int8_depthwise", "int16_depthwise"), std::move(step), scratch);
  };
}

}  // namespace hb::cpu::quantized
