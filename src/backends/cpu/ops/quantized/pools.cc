// The steps for quantized pooling. A ReduceMean over the axes just before the last runs as an average pooling.
#include "backends/cpu/ops/common/window.h"
#include "backends/cpu/ops/quantized/layers.h"

namespace hb::cpu::quantized {
namespace {

using enum Op;

// The input indices that the window covers at an output `position`, without the padding.
IndexRange InputRangeOf(const WindowAxis& axis, int64_t position) {
  const int64_t first = axis.InputIndex(position, 0);
  const int64_t begin = std::clamp<int64_t>(first, 0, axis.input);
  return {begin, std::clamp(first + axis.taps, begin, axis.input)};
}

struct QPooling {
  SlidingWindow window;
  Matrix input;
  QuantType quant_type;

  // Windows at the edge of the image are smaller than the others. This splits `pixels` of a line into runs of windows
  // of one size, and calls visit(windows, first pixel) for each. The visitor must set `windows.output`.
  void ForEachRun(const Run& run, int64_t line, IndexRange pixels, IndexRange channels, auto visit) const {
    const auto& [batch, y, x] = window;
    const IndexRange lines = InputRangeOf(y, line % y.output);
    const int64_t whole_end = x.input + x.before < x.taps ? 0 : (x.input + x.before - x.taps) / x.stride + 1;
    for (int64_t pixel = pixels.begin, count = 0; pixel < pixels.end; pixel += count) {
      const IndexRange across = InputRangeOf(x, pixel);
      count = across.size() == x.taps ? std::min(whole_end, pixels.end) - pixel : 1;
      const int64_t corner =
          ((line / y.output * y.input + lines.begin) * x.input + across.begin) * input.stride + channels.begin;
      visit(PoolWindows{run.Get<std::byte>(input.at) + corner * static_cast<int64_t>(SizeOf(quant_type.dtype)),
                        quant_type, lines.size(), across.size(), x.input * input.stride, input.stride, count,
                        x.stride * input.stride, channels.size()},
            pixel);
    }
  }
};

struct AverageStep {
  static constexpr int64_t kChannels = 256, kPixels = 8;

  QPooling pooling;
  int64_t channels;
  bool counts_padding;
  float factor;
  QEpilogue epilogue;

  void Compute(const Run& run, int64_t line, IndexRange pixels, IndexRange slice, const PostOpBuffers& buffers) const {
    const RowKernels& kernels = run.machine.quantized_rows;
    const SlidingWindow& window = pooling.window;
    alignas(64) float means[kPixels][kChannels];
    pooling.ForEachRun(run, line, pixels, slice, [&](PoolWindows windows, int64_t pixel) {
      const int64_t taps = counts_padding ? window.y.taps * window.x.taps : windows.height * windows.width;
      windows.output = means[pixel - pixels.begin];
      windows.output_stride = kChannels;
      kernels.sum_pool(windows, factor / std::max<int64_t>(taps, 1));
    });
    kernels.requantize(
        {line * window.x.output + pixels.begin, slice.begin, pixels.size(), slice.size(), {means, kChannels, 1}},
        epilogue.post_ops, buffers);
  }

  void operator()(const Run& run) const {
    const SlidingWindow& window = pooling.window;
    const int64_t slices = CeilDiv(channels, kChannels), width = window.x.output;
    const PostOpBuffers buffers = epilogue.At(run);
    const int64_t cost = width * window.y.taps * window.x.taps * std::min(channels, kChannels) / 4;
    run.team.ForRanges(window.lines() * slices, cost, [&](IndexRange tasks, Worker&) {
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const int64_t channel = task % slices * kChannels;
        for (int64_t pixel = 0; pixel < width; pixel += kPixels) {
          Compute(run, task / slices, {pixel, std::min(pixel + kPixels, width)},
                  {channel, std::min(channel + kChannels, channels)}, buffers);
        }
      }
    });
  }
};

}  // namespace

bool IsAverage(Value node) {
  if (!(node.is(kAvgPool) || node.is(kReduceMean)) || !IsPerTensorQuantized(node) ||
      !IsPerTensorQuantized(node.input(0)))
    return false;
  const Value input = node.input(0);
  const int64_t most_taps = SizeOf(input.dtype()) == 2 ? kMaxDepth : 256 * kMaxDepth;
  if (node.is(kAvgPool)) return Product(node.attrs().List(AttrKey::kFilterSize)) <= most_taps;
  const Ints& axes = node.attrs().List(AttrKey::kAxes);
  return !axes.empty() && axes == Iota(axes[0], input.rank() - 1) && input.count() / node.count() <= most_taps;
}

Emit SelectAverage(const QEpilogueMatch& match, Selection&) {
  if (!match.FollowsRows()) return nullptr;
  return [match](PlanBuilder& builder) {
    const Value node = match.source, input = node.input(0);
    const int64_t channels = node.dim(-1), taps = input.count() / node.count();
    const SlidingWindow window =
        node.is(kAvgPool) ? WindowOf(node)
                          : SlidingWindow{node.count() / channels, {1, 1, 1, 1, 1, 0}, {taps, 1, taps, 1, 1, 0}};
    builder.AddStep(LabelByWidth(input, "int8_average_pool", "int16_average_pool"),
                    AverageStep{{window, builder.ReadRows(input), QuantTypeOf(input)},
                                channels,
                                node.attrs().Int(AttrKey::kCountPad) != 0,
                                ScaleOf(input) / ScaleOf(node),
                                QEpilogue(builder, match, QEpilogue::kRows)});
  };
}

bool IsMaxPool(Value node) {
  return node.is(kMaxPool) && node.type().element() == node.input(0).type().element() &&
         (node.quant() ? IsPerTensorQuantized(node) : node.dtype() == DType::kUInt8 || node.dtype() == DType::kInt8);
}

Emit SelectMaxPool(Value node) {
  return [node](PlanBuilder& builder) {
    const QPooling pooling{WindowOf(node), builder.ReadRows(node.input(0)), QuantTypeOf(node)};
    const Matrix output = builder.WriteRows(node);
    const int64_t channels = node.dim(3), width = node.dim(2), size = SizeOf(node.dtype());
    builder.AddStep(LabelByWidth(node, "int8_max_pool", "int16_max_pool"), [=](const Run& run) {
      run.team.ForRanges(pooling.window.lines(), width * channels, [&](IndexRange lines, Worker&) {
        for (int64_t line = lines.begin; line < lines.end; ++line) {
          pooling.ForEachRun(run, line, {0, width}, {0, channels}, [&](PoolWindows windows, int64_t pixel) {
            windows.output = run.Get<std::byte>(output.at) + (line * width + pixel) * output.stride * size;
            windows.output_stride = output.stride;
            run.machine.quantized_rows.max_pool(windows);
          });
        }
      });
    });
  };
}

}  // namespace hb::cpu::quantized
