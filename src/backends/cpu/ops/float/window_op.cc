#include "backends/cpu/ops/float/window_op.h"

namespace hb::cpu {
namespace {

// Returns the filter as WindowRow takes it. Only a depthwise one may be computed, and that is in this order already.
Ref ReadWindowFilter(PlanBuilder& builder, Value filter) {
  if (!filter.is_constant()) return builder.ReadDense(filter);
  const int64_t group = filter.dim(2), channels = filter.dim(3);
  const Digest key = backend::WeightKey("window filter").Add(filter->constant->key()).Add({group, channels}).digest();
  const auto bytes = builder.weights().Get<std::byte>(key, [&] {
    const Blob source = filter->constant->Read();
    auto memory = builder.weights().AllocatePacked(source.size);
    const float* from = source.as<float>().data();
    auto* to = reinterpret_cast<float*>(memory.get());
    for (int64_t row = 0; row < filter.count() / channels; ++row) {
      const int64_t distance = row % group;
      const float* tap = from + (row - distance) * channels;
      for (int64_t c = 0; c < channels; ++c)
        to[row * channels + c] = tap[(c & (group - 1)) * channels + (c ^ distance)];
    }
    builder.machine().floats.flush(to, filter.count());
    return memory;
  });
  return builder.Keep(bytes, bytes.get());
}

}  // namespace

WindowOp::WindowOp(PlanBuilder& builder, const EpilogueMatch& match)
    : window_(WindowOf(match.layer)),
      channels_(match.layer.dim(3)),
      group_(match.layer.is(Op::kConv) ? match.layer.input(1).dim(2) : 1),
      counts_padding_(match.layer.attrs().Int(AttrKey::kCountPad) != 0),
      filter_(ReadWindowFilter(builder, match.layer.input(1))),
      epilogue_(builder, match, match.layer.input(2)) {
  const FloatKernels& kernels = builder.machine().floats;
  std::tie(name_, kernel_) = group_ > 1                     ? std::pair("narrow_groups", kernels.narrow_groups)
                             : match.layer.is(Op::kConv)    ? std::pair("depthwise", kernels.depthwise)
                             : match.layer.is(Op::kMaxPool) ? std::pair("max_pool", kernels.max_pool)
                                                            : std::pair("average_pool", kernels.average_pool);
}

void WindowOp::ComputeLine(const Run& run, const float** sources, int64_t stride, const StridedRows<>& output,
                           int64_t line, IndexRange columns) const {
  const auto& [batch, y, x] = window_;
  // The kernels start at the first input pixel, so those that no window of these columns reaches are cut off.
  const int64_t start = x.InputIndex(columns.begin, 0), skipped = std::clamp<int64_t>(start, 0, x.input);
  for (int64_t tap = 0; tap < y.taps; ++tap) {
    if (sources[tap]) sources[tap] += skipped * stride;
  }
  const IndexRange pixels{line * x.output + columns.begin, line * x.output + columns.end};
  kernel_({.rows = sources,
           .height = y.taps,
           .width = x.taps,
           .stride = x.stride,
           .dilation = x.dilation,
           .left = std::max<int64_t>(-start, 0),
           .input_width = x.input - skipped,
           .input_stride = stride,
           .output = output[pixels.begin],
           .output_width = pixels.size(),
           .output_stride = output.stride,
           .channels = channels_,
           .group = group_,
           .filter = run.Get(filter_),
           .bias = run.Get(epilogue_.bias),
           .bounds = epilogue_.bounds,
           .counts_padding = counts_padding_});
  epilogue_.Finish(run, output, pixels, {0, channels_});
}

void WindowOp::ComputeAll(const Run& run, const StridedRows<>& input, const StridedRows<>& output) const {
  // A sequence is one long line. It is cut into pieces, which threads can share and which stay in the cache for the
  // epilogue.
  constexpr int64_t kPieceFloats = 32768, kLeastPixels = 56;
  const int64_t width = window_.x.output, pieces = CeilDiv(width, std::max(kPieceFloats / channels_, kLeastPixels));
  const int64_t cost = width / pieces * channels_ * group_ * window_.y.taps;
  run.team.ForRanges(window_.lines() * pieces, cost, [&](IndexRange tasks, Worker& worker) {
    auto* sources = worker.Scratch<const float*>();
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const int64_t line = task / pieces;
      for (int64_t tap = 0; tap < window_.y.taps; ++tap) {
        const int64_t pixel = window_.SourceLine(line, tap);
        sources[tap] = pixel < 0 ? nullptr : input[pixel];
      }
      ComputeLine(run, sources, input.stride, output, line, Share(width, pieces, task % pieces));
    }
  });
}

}  // namespace hb::cpu
