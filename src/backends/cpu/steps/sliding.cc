#include "backends/cpu/steps/sliding.h"

namespace hb::cpu {

Sliding::Sliding(Builder& builder, const Tail& tail)
    : window_(WindowOf(tail.layer)),
      channels_(tail.layer.dim(3)),
      counts_padding_(tail.layer.attrs().Int(Key::kCountPad) != 0),
      filter_(builder.ReadDense(tail.layer.input(1))),
      epilogue_(builder, tail, tail.layer.input(2)) {
  const FloatKernels& kernels = builder.machine().floats;
  std::tie(name_, kernel_) = tail.layer.is(Op::kConv)      ? std::pair("depthwise", kernels.depthwise)
                             : tail.layer.is(Op::kMaxPool) ? std::pair("max_pool", kernels.max_pool)
                                                           : std::pair("average_pool", kernels.average_pool);
}

void Sliding::Compute(const Run& run, const Rows<>& input, const Rows<>& output, Range lines, Range channels,
                      Worker& worker) const {
  const auto& [batch, y, x] = window_;
  auto* sources = worker.Scratch<const float*>();
  WindowRow row{.rows = sources,
                .height = y.taps,
                .width = x.taps,
                .stride = x.stride,
                .dilation = x.dilation,
                .left = x.before,
                .input_width = x.input,
                .input_stride = input.stride,
                .output_width = x.output,
                .output_stride = output.stride,
                .channels = channels.size(),
                .filter = filter_ ? run.Get(filter_) + channels.begin : nullptr,
                .filter_stride = channels_,
                .bias = epilogue_.bias ? run.Get(epilogue_.bias) + channels.begin : nullptr,
                .bounds = epilogue_.bounds,
                .counts_padding = counts_padding_};
  for (int64_t line = lines.begin; line < lines.end; ++line) {
    for (int64_t tap = 0; tap < y.taps; ++tap) {
      const int64_t source = window_.SourceLine(line, tap);
      sources[tap] = source < 0 ? nullptr : input[source] + channels.begin;
    }
    row.output = output[line * x.output] + channels.begin;
    kernel_(row);
    epilogue_.Finish(run, output, {line * x.output, (line + 1) * x.output}, channels);
  }
}

void Sliding::ComputeAll(const Run& run, const Rows<>& input, const Rows<>& output) const {
  const int64_t cost = window_.x.output * channels_ * window_.y.taps;
  run.team.ForRanges(window_.lines(), cost, [&](Range lines, Worker& worker) {
    Compute(run, input, output, lines, {0, channels_}, worker);
  });
}

}  // namespace hb::cpu
