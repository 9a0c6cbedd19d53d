// Convolutions, and products with one matrix of weights.
#include "backends/cpu/ops/quantized/layers.h"
#include "backends/cpu/ops/quantized/qgemm.h"

namespace hb::cpu::integer {
namespace {

struct LinearStep {
  Product product;
  Ref input;
  ZeroPoint zero_point;
  Ref weights, bias;
  RightOperand right;
  Sink sink;

  void operator()(const Run& run) const {
    const Cut cut = product.CutFor(run.team.size());
    const int64_t strips = product.packing().strips();
    const std::byte* source = run.Get<std::byte>(input);
    const int32_t zero = zero_point.At(run);
    const RightOperand operand{run.Get<std::byte>(weights), right.has_scales, right.factor, run.Get(bias),
                               right.bias_factor};
    const Places places = sink.At(run);
    run.team.For(product.PatchCount(cut) * strips, [&](int64_t task, Worker& worker) {
      const int64_t index = task / strips, strip = task % strips;
      const Patch patch = product.PatchAt(cut, index);
      if (std::exchange(worker.held, index) != index) product.Load(source, zero, patch, worker.scratch);
      product.Multiply(source, zero, patch, worker.scratch, operand, strip, strip + 1 < strips ? strip + 1 : 0,
                       sink.pipeline, places);
    });
  }
};

Packing PackingOf(Value layer, const Machine& machine) {
  const ProductKernels& kernels = ProductKernelsOf(machine);
  const Value weights = layer.input(1);
  const int64_t columns = layer.dim(-1), depth = weights.count() / columns;
  if (layer.is(Op::kMatMul)) return {kernels, 1, 1, depth, columns};
  const int64_t groups = layer.attrs().Int(Key::kGroup);
  // The pixels under one row of the window are neighbours in memory.
  const bool joins = groups == 1 && layer.attrs().List(Key::kDilation)[1] == 1;
  const int64_t length = weights.dim(2) * (joins ? weights.dim(1) : 1);
  return {kernels, groups, depth / length, length, columns / groups};
}

// A picture usually comes as three planes, which the general copy would move a value at a time.
View WithChannelsLast(Builder& builder, const View& view) {
  if (view.shape[3] == 1 || view.strides[3] == 1) return view;
  if (view.shape[3] != 3 || view.strides[2] != 1) return builder.Arrange(view, Layout::kDense);
  View pixels = builder.Temporary(view.element_size, view.shape);
  builder.AddStep("copy", [view, to = pixels.at](const Run& run) {
    const int64_t height = view.shape[1], width = view.shape[2], size = view.element_size;
    run.team.ForRanges(view.shape[0] * height, width, [&](Range lines, Worker&) {
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        const int64_t first = line / height * view.strides[0] + line % height * view.strides[1];
        RowKernelsOf(run.machine)
            .weave(size, run.Get<std::byte>(view.at) + first * size, view.strides[3],
                   run.Get<std::byte>(to) + line * width * 3 * size, width);
      }
    });
  });
  return pixels;
}

std::pair<Ref, Image> ReadImage(Builder& builder, Value layer, Value stored) {
  View view = builder.Read(stored);
  if (layer.is(Op::kConv)) {
    view = WithChannelsLast(builder, view);
    const Window window = WindowOf(layer);
    if (!window.IsIdentity() || !view.Fits(Layout::kRows)) {
      return {view.at, {window, stored.dtype(), view.shape[3], view.strides[0], view.strides[1], view.strides[2]}};
    }
  }
  view = builder.Arrange(SwapLastAxes(view, layer.attrs().Int(Key::kTransposeA)), Layout::kRows);
  const int64_t columns = view.shape.back();
  return {view.at, ImageOfMatrix(stored.dtype(), stored.count() / columns, columns, view.AsMatrix().stride)};
}

Ref PackInAStep(Builder& builder, const Packing& packing, const Factor& weights, bool transposed) {
  const Ref source = builder.ReadDense(weights.stored), packed = builder.Temporary(1, {packing.bytes}).at;
  builder.AddStep("pack",
                  [=, dtype = weights.stored.dtype(), zero_point = ZeroPoint(builder, weights)](const Run& run) {
                    const int64_t columns = packing.groups * packing.columns, depth = packing.segments * packing.length;
                    const Block block{run.Get<std::byte>(source), transposed ? 1 : columns, transposed ? depth : 1};
                    const int32_t zero = zero_point.At(run);
                    run.team.ForRanges(packing.strips(), depth * packing.kernels.lanes, [&](Range strips, Worker&) {
                      for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
                        packing.PackStrip(block, dtype, {&zero, 1}, strip, run.Get<std::byte>(packed));
                      }
                    });
                  });
  return packed;
}

}  // namespace

bool IsLinear(Value node) {
  if (!(node.is(Op::kConv) || node.is(Op::kMatMul)) || IsFloat(node.dtype())) return false;
  const Value weights = node.input(1), bias = node.input(2);
  if (node.is(Op::kMatMul) && weights.count() != weights.dim(-1) * weights.dim(-2)) return false;
  const std::optional<Factor> right = FactorOf(node, 1);
  return right && !right->is_wide() && FactorOf(node, 0) && weights.count() / node.dim(-1) <= kMaxDepth &&
         (node.quant() ? HasReals(bias) : !bias);
}

Emit SelectLinear(const Tail& tail, Selection& selection) {
  if (!tail.FollowsRows()) return nullptr;
  if (Emit depthwise = SelectDepthwise(tail, selection)) return depthwise;
  if (Emit winograd = SelectWinograd(tail, selection)) return winograd;
  const Value layer = tail.source;
  const Factor left = *FactorOf(layer, 0), right = *FactorOf(layer, 1);
  const Packing packing = PackingOf(layer, selection.machine);
  const bool transposed = layer.attrs().Int(Key::kTransposeB), is_constant = right.stored.is_constant();
  const auto packed = is_constant ? PackConstant(selection.weights, packing, right.stored, transposed) : nullptr;
  if (is_constant && !packed) return nullptr;
  for (const Factor* factor : {&left, &right}) {
    selection.absorbed.insert(selection.absorbed.end(), factor->nodes.begin(), factor->nodes.end());
  }
  return [=](Builder& builder) {
    const auto [input, image] = ReadImage(builder, layer, left.stored);
    const bool is_symmetric = packed
                                  ? packed->is_symmetric
                                  : !right.live_zero_point && IsSymmetric(right.stored.dtype(), {&right.zero_point, 1});
    const double factor = double{ScaleOf(left.stored)} * (packed ? 1 : ScaleOf(right.stored)) / ScaleOf(layer);
    LinearStep step{
        Product(builder.machine(), image, packing, is_symmetric),
        input,
        ZeroPoint(builder, left),
        packed ? builder.Keep(packed, packed->memory.get()) : PackInAStep(builder, packing, right, transposed),
        ReadAsReals(builder, layer.input(2)),
        {nullptr, is_constant, static_cast<float>(factor), nullptr, 1 / ScaleOf(layer)},
        Sink(builder, tail, Sink::kRows)};
    const size_t scratch = step.product.scratch_bytes();
    builder.AddStep(layer.is(Op::kConv) ? ByWidth(left.stored, "int8_conv", "int16_conv")
                                        : ByWidth(left.stored, "int8_matmul", "int16_matmul"),
                    std::move(step), scratch);
  };
}

}  // namespace hb::cpu::integer
