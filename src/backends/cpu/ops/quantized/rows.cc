// Softmax and the norms of quantised rows. A few rows at a time are floats, in the first-level cache.
#include "backends/cpu/ops/quantized/layers.h"

namespace hb::cpu::integer {
namespace {

using enum Op;

struct RowStep {
  Op op;
  Matrix input;
  Coding coding;
  float input_scale, output_scale, epsilon;
  int64_t rows, width;
  Ref gamma, beta;
  Sink sink;

  int64_t stride() const { return RoundUp(width, 16); }
  int64_t batch() const { return std::max<int64_t>(6144 / stride(), 1); }

  void operator()(const Run& run) const {
    const RowKernels& kernels = RowKernelsOf(run.machine);
    const Places places = sink.At(run);
    const int64_t size = SizeOf(coding.dtype);
    run.team.ForRanges(rows, 3 * width, [&](Range range, Worker& worker) {
      float* reals = worker.Scratch();
      for (int64_t row = range.begin, count = 0; row < range.end; row += count) {
        count = std::min(batch(), range.end - row);
        ToReals(kernels, {run.Get<std::byte>(input.at) + row * input.stride * size, input.stride, 1}, coding,
                input_scale, count, width, reals, stride());
        if (op == kSoftmax) {
          run.machine.floats.softmax({reals, reals, count, width, stride(), stride()});
        } else {
          run.machine.floats.norm({reals, reals, count, width, stride(), stride(), run.Get(gamma), run.Get(beta),
                                   epsilon, op == kLayerNorm});
        }
        kernels.requantize({row, 0, count, width, {reals, stride(), 1}, {}, 1 / output_scale}, sink.pipeline, places);
      }
    });
  }
};

}  // namespace

bool IsRowwise(Value node) {
  const bool is_norm = node.is(kLayerNorm) || node.is(kRmsNorm);
  if (!(is_norm || node.is(kSoftmax)) || !IsQuantised(node) || !IsQuantised(node.input(0))) return false;
  if (!is_norm) return node.attrs().Int(Key::kAxis) == node.rank() - 1;
  return node.attrs().List(Key::kAxes).size() == 1 && HasReals(node.input(1)) && HasReals(node.input(2));
}

Emit SelectRowwise(const Tail& tail, Selection&) {
  if (!tail.FollowsRows()) return nullptr;
  return [tail](Builder& builder) {
    const Value node = tail.source, input = node.input(0);
    RowStep step{node.op(),
                 builder.ReadRows(input),
                 CodingOf(input),
                 ScaleOf(input),
                 ScaleOf(node),
                 static_cast<float>(node.attrs().Real(Key::kEpsilon)),
                 node.count() / node.dim(-1),
                 node.dim(-1),
                 ReadAsReals(builder, node.input(1)),
                 ReadAsReals(builder, node.input(2)),
                 Sink(builder, tail, Sink::kRows)};
    const size_t scratch = step.batch() * step.stride() * sizeof(float);
    builder.AddStep(
        node.is(kSoftmax) ? ByWidth(input, "int8_softmax", "int16_softmax") : ByWidth(input, "int8_norm", "int16_norm"),
        std::move(step), scratch);
  };
}

}  // namespace hb::cpu::integer
