// The step for quantized convolutions, and for MatMuls with one matrix of weights.
#include "backends/cpu/ops/quantized/layers.h"
#include "backends/cpu/ops/quantized/qgemm.h"

namespace hb::cpu::quantized {
namespace {

struct QLinearStep {
  QGemm gemm;
  Ref input;
  ZeroPoint zero_point;
  Ref weights, bias;
  PackedRhs right;
  QEpilogue epilogue;

  void operator()(const Run& run) const {
    const Tiling tiling = gemm.TilingFor(run.team);
    const int64_t strips = gemm.layout().strips();
    const std::byte* source = run.Get<std::byte>(input);
    const int32_t zero = zero_point.At(run);
    const PackedRhs operand{run.Get<std::byte>(weights), right.has_scales, right.factor, run.Get(bias),
                            right.bias_factor};
    const PostOpBuffers buffers = epilogue.At(run);
    const int64_t patches = gemm.PatchCount(tiling);
    const Patch first = gemm.PatchAt(tiling, 0);
    const auto multiply = [&](int64_t task, Worker& worker) {
      const int64_t index = task < strips ? 0 : task / strips, strip = task - index * strips;
      const int64_t next = run.backwards ? (strip > 0 ? strip : strips) - 1 : strip + 1 < strips ? strip + 1 : 0;
      const Patch patch = index == 0 ? first : gemm.PatchAt(tiling, index);
      if (std::exchange(worker.scratch_tag, index) != index) gemm.Load(source, zero, patch, worker.scratch);
      gemm.Multiply(source, zero, patch, worker.scratch, operand, strip, next, epilogue.post_ops, buffers);
    };
    run.team.For(patches * strips, multiply, run.backwards);
  }
};

QPackedLayout PackedLayoutOf(Value layer, const Machine& machine) {
  const QGemmKernels& kernels = machine.qgemm;
  const Value weights = layer.input(1);
  const int64_t columns = layer.dim(-1), depth = weights.count() / columns;
  if (layer.is(Op::kMatMul)) return {kernels, 1, 1, depth, columns};
  const int64_t groups = layer.attrs().Int(AttrKey::kGroup);
  // Without groups or dilation, the pixels under one row of the window are contiguous, and so make one segment.
  const bool joins = groups == 1 && layer.attrs().List(AttrKey::kDilation)[1] == 1;
  const int64_t length = weights.dim(2) * (joins ? weights.dim(1) : 1);
  return {kernels, groups, depth / length, length, columns / groups};
}

// Returns `view` with contiguous channels. A model's input image usually comes as three planes, which the general copy
// would move one value at a time, so that case has its own kernel.
View WithChannelsLast(PlanBuilder& builder, const View& view) {
  if (view.shape[3] == 1 || view.strides[3] == 1) return view;
  if (view.shape[3] != 3 || view.strides[2] != 1) return builder.Arrange(view, Layout::kDense);
  View pixels = builder.Temporary(view.element_size, view.shape);
  builder.AddStep("copy", [view, to = pixels.at](const Run& run) {
    const int64_t height = view.shape[1], width = view.shape[2], size = view.element_size;
    run.team.ForRanges(view.shape[0] * height, width, [&](IndexRange lines, Worker&) {
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        const int64_t first = line / height * view.strides[0] + line % height * view.strides[1];
        run.machine.quantized_rows.interleave_planes(size, run.Get<std::byte>(view.at) + first * size, view.strides[3],
                                                     run.Get<std::byte>(to) + line * width * 3 * size, width);
      }
    });
  });
  return pixels;
}

std::pair<Ref, Image> ReadImage(PlanBuilder& builder, Value layer, Value quantized) {
  View view = builder.Read(quantized);
  if (layer.is(Op::kConv)) {
    view = WithChannelsLast(builder, view);
    const SlidingWindow window = WindowOf(layer);
    if (!window.IsIdentity() || !view.Fits(Layout::kRows)) {
      return {view.at, {window, quantized.dtype(), view.shape[3], view.strides[0], view.strides[1], view.strides[2]}};
    }
  }
  view = builder.Arrange(SwapLastAxes(view, layer.attrs().Int(AttrKey::kTransposeA)), Layout::kRows);
  const int64_t columns = view.shape.back();
  return {view.at, ImageOfMatrix(quantized.dtype(), quantized.count() / columns, columns, view.AsMatrix().stride)};
}

Ref PackInAStep(PlanBuilder& builder, const QPackedLayout& layout, const QGemmOperand& weights, bool transposed) {
  const Ref source = builder.ReadDense(weights.quantized), packed = builder.Temporary(1, {layout.bytes}).at;
  builder.AddStep("pack",
                  [=, dtype = weights.quantized.dtype(), zero_point = ZeroPoint(builder, weights)](const Run& run) {
                    const int64_t columns = layout.groups * layout.columns, depth = layout.segments * layout.length;
                    const Block block{run.Get<std::byte>(source), transposed ? 1 : columns, transposed ? depth : 1};
                    const int32_t zero = zero_point.At(run);
                    run.team.ForRanges(layout.strips(), depth * layout.kernels.lanes, [&](IndexRange strips, Worker&) {
                      for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
                        layout.PackStrip(block, dtype, {&zero, 1}, strip, run.Get<std::byte>(packed));
                      }
                    });
                  });
  return packed;
}

}  // namespace

bool IsConvOrWeightMatMul(Value node) {
  if (!(node.is(Op::kConv) || node.is(Op::kMatMul)) || IsFloat(node.dtype())) return false;
  const Value weights = node.input(1), bias = node.input(2);
  if (node.is(Op::kMatMul) && weights.count() != weights.dim(-1) * weights.dim(-2)) return false;
  const std::optional<QGemmOperand> right = QGemmOperandOf(node, 1);
  return right && !right->is_wide() && QGemmOperandOf(node, 0) && weights.count() / node.dim(-1) <= kMaxDepth &&
         (node.quant() ? CanReadAsFloats(bias) : !bias);
}

Emit SelectLinear(const QEpilogueMatch& match, Selection& selection) {
  if (!match.FollowsRows()) return nullptr;
  if (Emit depthwise = SelectDepthwise(match, selection)) return depthwise;
  if (Emit winograd = SelectWinograd(match, selection)) return winograd;
  const Value layer = match.source;
  const QGemmOperand left = *QGemmOperandOf(layer, 0), right = *QGemmOperandOf(layer, 1);
  const QPackedLayout layout = PackedLayoutOf(layer, selection.machine);
  const bool transposed = layer.attrs().Int(AttrKey::kTransposeB), is_constant = right.quantized.is_constant();
  const auto packed = is_constant ? PackConstant(selection.weights, layout, right.quantized, transposed) : nullptr;
  if (is_constant && !packed) return nullptr;
  for (const QGemmOperand* operand : {&left, &right}) {
    selection.absorbed.insert(selection.absorbed.end(), operand->nodes.begin(), operand->nodes.end());
  }
  return [=](PlanBuilder& builder) {
    const auto [input, image] = ReadImage(builder, layer, left.quantized);
    const bool is_symmetric =
        packed ? packed->is_symmetric
               : !right.dynamic_zero_point && IsSymmetric(right.quantized.dtype(), {&right.zero_point, 1});
    const double factor = double{ScaleOf(left.quantized)} * (packed ? 1 : ScaleOf(right.quantized)) / ScaleOf(layer);
    QLinearStep step{
        QGemm(builder.machine(), image, layout, is_symmetric),
        input,
        ZeroPoint(builder, left),
        packed ? builder.Keep(packed, packed->memory.get()) : PackInAStep(builder, layout, right, transposed),
        ReadAsFloats(builder, layer.input(2)),
        {nullptr, is_constant, static_cast<float>(factor), nullptr, 1 / ScaleOf(layer)},
        QEpilogue(builder, match, QEpilogue::kRows)};
    const size_t scratch = step.gemm.scratch_bytes();
    builder.AddStep(layer.is(Op::kConv) ? LabelByWidth(left.quantized, "int8_conv", "int16_conv")
                                        : LabelByWidth(left.quantized, "int8_matmul", "int16_matmul"),
                    std::move(step), scratch);
  };
}

}  // namespace hb::cpu::quantized
