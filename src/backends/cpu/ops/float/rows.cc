// The steps for fp32 norms, softmax and reductions.
#include "backends/cpu/ops/float/selectors.h"

namespace hb::cpu {
namespace {

using enum Op;

// Adds a step that sees `node` and its input as rows of `width`, and calls kernel(run, input, output, count) for ranges
// of rows on all threads.
void AddRowStep(PlanBuilder& builder, const char* name, Value node, int64_t width, auto kernel) {
  const Value source = node.input(0);
  const bool is_last_axis = width == node.dim(-1);
  const Matrix input = is_last_axis ? builder.ReadRows(source) : Matrix{builder.ReadDense(source), width};
  const Matrix output =
      is_last_axis ? builder.WriteRows(node, source) : Matrix{builder.Write(node, Layout::kDense, source).at, width};
  builder.AddStep(name, [=, count = node.count() / width](const Run& run) {
    const StridedRows<> in = run.Get(input), out = run.Get(output);
    run.team.ForRanges(count, 2 * width, [&](IndexRange rows, Worker&) {
      kernel(run, StridedRows<>{in[rows.begin], in.stride}, StridedRows<>{out[rows.begin], out.stride}, rows.size());
    });
  });
}

// Reduces the middle axis of a dense [outer, count, inner].
struct ReduceStep {
  Op op;
  Ref input, output;
  int64_t outer, count, inner;

  void operator()(const Run& run) const {
    const float factor = op == kReduceMean ? 1.f / count : 1;
    float *in = run.Get(input), *out = run.Get(output);
    if (inner == 1) {
      return run.team.ForRanges(outer, count, [&](IndexRange rows, Worker&) {
        run.machine.floats.reduce(op, {in + rows.begin * count, 1, count}, count, rows.size(), factor,
                                  out + rows.begin);
      });
    }
    const int64_t strips = CeilDiv(inner, kStrip);
    run.team.ForRanges(outer * strips, count * kStrip, [&](IndexRange tasks, Worker&) {
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const int64_t row = task / strips, first = task % strips * kStrip;
        run.machine.floats.reduce(op, {in + row * count * inner + first, inner, 1}, count,
                                  std::min(kStrip, inner - first), factor, out + row * inner + first);
      }
    });
  }
};

}  // namespace

Emit SelectNorm(Value node, Selection&) {
  if (!(node.is(kLayerNorm) || node.is(kRmsNorm)) || !IsAllFloat(node)) return nullptr;
  return [node](PlanBuilder& builder) {
    const Ref gamma = builder.ReadDense(node.input(1)), beta = builder.ReadDense(node.input(2));
    const int64_t width = node.input(1).count();
    const auto epsilon = static_cast<float>(node.attrs().Real(AttrKey::kEpsilon));
    const bool centers = node.is(kLayerNorm);
    AddRowStep(builder, "norm", node, width, [=](const Run& run, StridedRows<> in, StridedRows<> out, int64_t rows) {
      run.machine.floats.norm(
          {in.data, out.data, rows, width, in.stride, out.stride, run.Get(gamma), run.Get(beta), epsilon, centers});
    });
  };
}

Emit SelectSoftmax(Value node, Selection&) {
  if (!node.is(kSoftmax) || !IsAllFloat(node) || node.attrs().Int(AttrKey::kAxis) != node.rank() - 1) return nullptr;
  return [node](PlanBuilder& builder) {
    const int64_t width = node.dim(-1);
    AddRowStep(builder, "softmax", node, width, [=](const Run& run, StridedRows<> in, StridedRows<> out, int64_t rows) {
      run.machine.floats.softmax({in.data, out.data, rows, width, in.stride, out.stride});
    });
  };
}

Emit SelectReduce(Value node, Selection&) {
  const bool is_tuned = node.is(kReduceSum) || node.is(kReduceMean) || node.is(kReduceMax) || node.is(kReduceMin);
  if (!is_tuned || !IsAllFloat(node) || node.attrs().List(AttrKey::kAxes).empty()) return nullptr;
  return [node](PlanBuilder& builder) {
    const Value source = node.input(0);
    const Ints& axes = node.attrs().List(AttrKey::kAxes);
    // The kernel reduces one axis. So the reduced axes are moved next to the last of them, where they act as one.
    Ints perm = Iota(0, source.rank());
    const auto end = perm.begin() + *std::max_element(axes.begin(), axes.end()) + 1;
    std::stable_partition(perm.begin(), end, [&](int64_t axis) { return !Contains(axes, axis); });
    const View input = builder.Arrange(Permuted(builder.Read(source), perm), Layout::kDense);
    const int64_t inner = Product(input.shape, end - perm.begin());
    builder.AddStep("reduce", ReduceStep{node.op(), input.at, builder.Write(node, Layout::kDense).at,
                                         node.count() / inner, source.count() / node.count(), inner});
  };
}

}  // namespace hb::cpu
