#include "backends/cpu/ops/float/selectors.h"

namespace hb::cpu {
namespace {

std::vector<ResizeSample> SamplesAlong(Value node, int axis) {
  const int64_t from = node.input(0).dim(axis), to = node.dim(axis);
  const double ratio = static_cast<double>(from) / to;
  std::vector<ResizeSample> samples(to);
  for (int64_t i = 0; i < to; ++i) {
    double position = node.attrs().Int(AttrKey::kHalfPixel) ? (i + 0.5) * ratio - 0.5 : i * ratio;
    if (node.attrs().Int(AttrKey::kAlignCorners)) position = to > 1 ? i * (from - 1.0) / (to - 1) : 0;
    position = std::clamp(position, 0.0, from - 1.0);
    const auto below = static_cast<int64_t>(position);
    samples[i] = {below, from == to ? below : std::min(below + 1, from - 1), static_cast<float>(position - below)};
  }
  return samples;
}

struct ResizeStep {
  Matrix input, output;
  Shape from;
  std::vector<ResizeSample> down, across;

  void operator()(const Run& run) const {
    const int64_t height = std::ssize(down), width = std::ssize(across);
    const StridedRows<> in = run.Get(input), out = run.Get(output);
    run.team.ForRanges(from[0] * height, width * from[3], [&](IndexRange lines, Worker&) {
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        const ResizeSample& y = down[line % height];
        const int64_t top = line / height * from[1];
        run.machine.floats.resize({in[(top + y.below) * from[2]], in[(top + y.above) * from[2]], y.weight, in.stride,
                                   across.data(), out[line * width], width, out.stride, from[3]});
      }
    });
  }
};

}  // namespace

Emit SelectResize(Value node, Selection&) {
  if (!node.is(Op::kResizeBilinear) || !IsAllFloat(node)) return nullptr;
  return [node](PlanBuilder& builder) {
    builder.AddStep("resize", ResizeStep{builder.ReadRows(node.input(0)), builder.WriteRows(node),
                                         node.input(0).shape(), SamplesAlong(node, 1), SamplesAlong(node, 2)});
  };
}

}  // namespace hb::cpu
