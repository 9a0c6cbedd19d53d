// The step for quantized softmax and norms. It dequantizes a few rows into the first-level cache, runs the float kernel
// on them, and requantizes the result.
#include "backends/cpu/ops/quantized/layers.h"

namespace hb::cpu::quantized {
namespace {

using enum Op;

struct RowStep {
  Op op;
  Matrix input;
  QuantType quant_type;
  float input_scale, output_scale, epsilon;
  int64_t rows, width;
  Ref gamma, beta;
  QEpilogue epilogue;

  int64_t stride() const { return RoundUp(width, 16); }
  int64_t batch() const { return std::max<int64_t>(6144 / stride(), 1); }

  void operator()(const Run& run) const {
    const RowKernels& kernels = run.machine.quantized_rows;
    const PostOpBuffers buffers = epilogue.At(run);
    const int64_t size = SizeOf(quant_type.dtype);
    run.team.ForRanges(rows, 3 * width, [&](IndexRange range, Worker& worker) {
      float* dequantized = worker.Scratch();
      for (int64_t row = range.begin, count = 0; row < range.end; row += count) {
        count = std::min(batch(), range.end - row);
        DequantizeBlock(kernels, {run.Get<std::byte>(input.at) + row * input.stride * size, input.stride, 1},
                        quant_type, input_scale, count, width, dequantized, stride());
        if (op == kSoftmax) {
          run.machine.floats.softmax({dequantized, dequantized, count, width, stride(), stride()});
        } else {
          run.machine.floats.norm({dequantized, dequantized, count, width, stride(), stride(), run.Get(gamma),
                                   run.Get(beta), epsilon, op == kLayerNorm});
        }
        kernels.requantize({row, 0, count, width, {dequantized, stride(), 1}, {}, 1 / output_scale}, epilogue.post_ops,
                           buffers);
      }
    });
  }
};

}  // namespace

bool IsRowwise(Value node) {
  const bool is_norm = node.is(kLayerNorm) || node.is(kRmsNorm);
  if (!(is_norm || node.is(kSoftmax)) || !IsPerTensorQuantized(node) || !IsPerTensorQuantized(node.input(0)))
    return false;
  if (!is_norm) return node.attrs().Int(AttrKey::kAxis) == node.rank() - 1;
  return node.attrs().List(AttrKey::kAxes).size() == 1 && CanReadAsFloats(node.input(1)) &&
         CanReadAsFloats(node.input(2));
}

Emit SelectRowwise(const QEpilogueMatch& match, Selection&) {
  if (!match.FollowsRows()) return nullptr;
  return [match](PlanBuilder& builder) {
    const Value node = match.source, input = node.input(0);
    RowStep step{node.op(),
                 builder.ReadRows(input),
                 QuantTypeOf(input),
                 ScaleOf(input),
                 ScaleOf(node),
                 static_cast<float>(node.attrs().Real(AttrKey::kEpsilon)),
                 node.count() / node.dim(-1),
                 node.dim(-1),
                 ReadAsFloats(builder, node.input(1)),
                 ReadAsFloats(builder, node.input(2)),
                 QEpilogue(builder, match, QEpilogue::kRows)};
    const size_t scratch = step.batch() * step.stride() * sizeof(float);
    builder.AddStep(node.is(kSoftmax) ? LabelByWidth(input, "int8_softmax", "int16_softmax")
                                      : LabelByWidth(input, "int8_norm", "int16_norm"),
                    std::move(step), scratch);
  };
}

}  // namespace hb::cpu::quantized
