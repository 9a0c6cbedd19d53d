// Pooling, and means over neighbouring axes.
#include "backends/cpu/ops/common/window.h"
#include "backends/cpu/ops/quantized/layers.h"

namespace hb::cpu::integer {
namespace {

using enum Op;

// The part of the input under an output position.
Range Under(const Axis& axis, int64_t position) {
  const int64_t first = axis.Source(position, 0);
  const int64_t begin = std::clamp<int64_t>(first, 0, axis.input);
  return {begin, std::clamp(first + axis.taps, begin, axis.input)};
}

struct Pooling {
  Window window;
  Matrix input;
  Coding coding;

  // Calls visit(boxes, first pixel) for the runs of like boxes under some pixels of a line. They lack their output.
  void ForEachRun(const Run& run, int64_t line, Range pixels, Range channels, auto visit) const {
    const auto& [batch, y, x] = window;
    const Range lines = Under(y, line % y.output);
    const int64_t whole_end = x.input + x.before < x.taps ? 0 : (x.input + x.before - x.taps) / x.stride + 1;
    for (int64_t pixel = pixels.begin, count = 0; pixel < pixels.end; pixel += count) {
      const Range across = Under(x, pixel);
      count = across.size() == x.taps ? std::min(whole_end, pixels.end) - pixel : 1;
      const int64_t corner =
          ((line / y.output * y.input + lines.begin) * x.input + across.begin) * input.stride + channels.begin;
      visit(Boxes{run.Get<std::byte>(input.at) + corner * static_cast<int64_t>(SizeOf(coding.dtype)), coding,
                  lines.size(), across.size(), x.input * input.stride, input.stride, count, x.stride * input.stride,
                  channels.size()},
            pixel);
    }
  }
};

struct AverageStep {
  static constexpr int64_t kChannels = 256, kPixels = 8;

  Pooling pooling;
  int64_t channels;
  bool counts_padding;
  float factor;
  Sink sink;

  void Compute(const Run& run, int64_t line, Range pixels, Range slice, const Places& places) const {
    const RowKernels& kernels = RowKernelsOf(run.machine);
    const Window& window = pooling.window;
    alignas(64) float means[kPixels][kChannels];
    pooling.ForEachRun(run, line, pixels, slice, [&](Boxes boxes, int64_t pixel) {
      const int64_t taps = counts_padding ? window.y.taps * window.x.taps : boxes.height * boxes.width;
      boxes.output = means[pixel - pixels.begin];
      boxes.output_stride = kChannels;
      kernels.sum_pool(boxes, factor / std::max<int64_t>(taps, 1));
    });
    kernels.requantize(
        {line * window.x.output + pixels.begin, slice.begin, pixels.size(), slice.size(), {means, kChannels, 1}},
        sink.pipeline, places);
  }

  void operator()(const Run& run) const {
    const Window& window = pooling.window;
    const int64_t slices = CeilDiv(channels, kChannels), width = window.x.output;
    const Places places = sink.At(run);
    const int64_t cost = width * window.y.taps * window.x.taps * std::min(channels, kChannels) / 4;
    run.team.ForRanges(window.lines() * slices, cost, [&](Range tasks, Worker&) {
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const int64_t channel = task % slices * kChannels;
        for (int64_t pixel = 0; pixel < width; pixel += kPixels) {
          Compute(run, task / slices, {pixel, std::min(pixel + kPixels, width)},
                  {channel, std::min(channel + kChannels, channels)}, places);
        }
      }
    });
  }
};

}  // namespace

bool IsAverage(Value node) {
  if (!(node.is(kAvgPool) || node.is(kReduceMean)) || !IsQuantised(node) || !IsQuantised(node.input(0))) return false;
  const Value input = node.input(0);
  const int64_t most_taps = SizeOf(input.dtype()) == 2 ? kMaxDepth : 256 * kMaxDepth;
  if (node.is(kAvgPool)) return hb::Product(node.attrs().List(Key::kFilterSize)) <= most_taps;
  const Ints& axes = node.attrs().List(Key::kAxes);
  return !axes.empty() && axes == Iota(axes[0], input.rank() - 1) && input.count() / node.count() <= most_taps;
}

Emit SelectAverage(const Tail& tail, Selection&) {
  if (!tail.FollowsRows()) return nullptr;
  return [tail](Builder& builder) {
    const Value node = tail.source, input = node.input(0);
    const int64_t channels = node.dim(-1), taps = input.count() / node.count();
    const Window window = node.is(kAvgPool)
                              ? WindowOf(node)
                              : Window{node.count() / channels, {1, 1, 1, 1, 1, 0}, {taps, 1, taps, 1, 1, 0}};
    builder.AddStep(ByWidth(input, "int8_average_pool", "int16_average_pool"),
                    AverageStep{{window, builder.ReadRows(input), CodingOf(input)},
                                channels,
                                node.attrs().Int(Key::kCountPad) != 0,
                                ScaleOf(input) / ScaleOf(node),
                                Sink(builder, tail, Sink::kRows)});
  };
}

bool IsMaxPool(Value node) {
  return node.is(kMaxPool) && node.type().element() == node.input(0).type().element() &&
         (node.quant() ? IsQuantised(node) : node.dtype() == DType::kUInt8 || node.dtype() == DType::kInt8);
}

Emit SelectMaxPool(Value node) {
  return [node](Builder& builder) {
    const Pooling pooling{WindowOf(node), builder.ReadRows(node.input(0)), CodingOf(node)};
    const Matrix output = builder.WriteRows(node);
    const int64_t channels = node.dim(3), width = node.dim(2), size = SizeOf(node.dtype());
    builder.AddStep(ByWidth(node, "int8_max_pool", "int16_max_pool"), [=](const Run& run) {
      run.team.ForRanges(pooling.window.lines(), width * channels, [&](Range lines, Worker&) {
        for (int64_t line = lines.begin; line < lines.end; ++line) {
          pooling.ForEachRun(run, line, {0, width}, {0, channels}, [&](Boxes boxes, int64_t pixel) {
            boxes.output = run.Get<std::byte>(output.at) + (line * width + pixel) * output.stride * size;
            boxes.output_stride = output.stride;
            RowKernelsOf(run.machine).max_pool(boxes);
          });
        }
      });
    });
  };
}

}  // namespace hb::cpu::integer
