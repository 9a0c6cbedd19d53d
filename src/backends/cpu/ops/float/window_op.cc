#include "backends/cpu/ops/float/window_op.h"

namespace hb::cpu {

WindowOp::WindowOp(PlanBuilder& builder, const EpilogueMatch& match)
    : window_(WindowOf(match.layer)),
      channels_(match.layer.dim(3)),
      counts_padding_(match.layer.attrs().Int(AttrKey::kCountPad) != 0),
      filter_(builder.ReadDense(match.layer.input(1))),
      epilogue_(builder, match, match.layer.input(2)) {
  const FloatKernels& kernels = builder.machine().floats;
  std::tie(name_, kernel_) = match.layer.is(Op::kConv)      ? std::pair("depthwise", kernels.depthwise)
                             : match.layer.is(Op::kMaxPool) ? std::pair("max_pool", kernels.max_pool)
                                                            : std::pair("average_pool", kernels.average_pool);
}

void WindowOp::ComputeLine(const Run& run, const float* const* sources, int64_t stride, const StridedRows<>& output,
                           int64_t line) const {
  const auto& [batch, y, x] = window_;
  kernel_({.rows = sources,
           .height = y.taps,
           .width = x.taps,
           .stride = x.stride,
           .dilation = x.dilation,
           .left = x.before,
           .input_width = x.input,
           .input_stride = stride,
           .output = output[line * x.output],
           .output_width = x.output,
           .output_stride = output.stride,
           .channels = channels_,
           .filter = run.Get(filter_),
           .bias = run.Get(epilogue_.bias),
           .bounds = epilogue_.bounds,
           .counts_padding = counts_padding_});
  epilogue_.Finish(run, output, {line * x.output, (line + 1) * x.output}, {0, channels_});
}

void WindowOp::ComputeAll(const Run& run, const StridedRows<>& input, const StridedRows<>& output) const {
  run.team.ForRanges(window_.lines(), window_.x.output * channels_ * window_.y.taps,
                     [&](IndexRange lines, Worker& worker) {
                       auto* sources = worker.Scratch<const float*>();
                       for (int64_t line = lines.begin; line < lines.end; ++line) {
                         for (int64_t tap = 0; tap < window_.y.taps; ++tap) {
                           const int64_t pixel = window_.SourceLine(line, tap);
                           sources[tap] = pixel < 0 ? nullptr : input[pixel];
                         }
                         ComputeLine(run, sources, input.stride, output, line);
                       }
                     });
}

}  // namespace hb::cpu
