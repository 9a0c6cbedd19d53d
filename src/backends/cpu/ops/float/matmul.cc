// fp32 MatMuls whose right operand is computed, or differs through the batch. It cannot be packed ahead of the run, so
// each thread packs the strips that it needs.
#include "backends/cpu/ops/common/matrix_batch.h"
#include "backends/cpu/ops/float/packing.h"
#include "backends/cpu/ops/float/selectors.h"
#include "backends/cpu/ops/float/task_grid.h"

namespace hb::cpu {
namespace {

struct MatMulStep {
  MatrixBatch left, right, output;
  Ref bias;
  int64_t batch, rows;
  PackedLayout layout;

  void operator()(const Run& run) const {
    const int64_t strips = layout.strips(), tile_rows = run.machine.floats.tile_rows;
    const int64_t wanted =
        std::max(CeilDiv(rows, TaskGrid::kMostRows), CeilDiv(run.team.least_tasks(), batch * strips));
    const int64_t blocks = std::min(wanted, CeilDiv(rows, tile_rows));
    run.team.ForRanges(
        batch * strips * blocks, rows / blocks * layout.depth + 256, [&](IndexRange tasks, Worker& worker) {
          for (int64_t task = tasks.begin; task < tasks.end; ++task) {
            const int64_t pair = task / blocks, index = pair / strips, strip = pair % strips;
            if (std::exchange(worker.scratch_tag, pair) != pair) {
              layout.PackStrip(run.machine.floats, right.At(run, index), strip, worker.Scratch());
            }
            const IndexRange part = Share(rows, blocks, task % blocks, tile_rows), columns = layout.ColumnsOf(strip);
            const Block a = left.At(run, index), c = output.At(run, index);
            const Gemm gemm{.rows = part.size(),
                            .columns = columns.size(),
                            .a = static_cast<const float*>(a.data) + part.begin * a.row_stride,
                            .a_stride = a.row_stride,
                            .b = worker.Scratch(),
                            .bias = bias ? run.Get(bias) + columns.begin : nullptr,
                            .c = static_cast<float*>(c.data) + part.begin * c.row_stride + columns.begin,
                            .c_stride = c.row_stride};
            layout.Multiply(run.machine.floats, gemm, {});
          }
        });
  }
};

}  // namespace

Emit SelectMatMul(Value node, Selection&) {
  if (!node.is(Op::kMatMul) || !IsAllFloat(node)) return nullptr;
  return [node](PlanBuilder& builder) {
    const View a =
        WithUnitStride(builder, SwapLastAxes(builder.Read(node.input(0)), node.attrs().Int(AttrKey::kTransposeA)));
    const View b =
        WithUnitStride(builder, SwapLastAxes(builder.Read(node.input(1)), node.attrs().Int(AttrKey::kTransposeB)),
                       UnitStride::kEitherAxis);
    const int64_t rows = node.dim(-2), columns = node.dim(-1), depth = a.shape.back();
    MatMulStep step{MatrixBatch(a, node.shape()),
                    MatrixBatch(b, node.shape()),
                    MatrixBatch(builder.Write(node, Layout::kInner), node.shape()),
                    builder.ReadDense(node.input(2)),
                    node.count() / (rows * columns),
                    rows,
                    PackedLayout(builder.machine(), 1, depth, columns)};
    const size_t scratch = step.layout.OffsetOf(1) * sizeof(float);
    builder.AddStep("batch_matmul", std::move(step), scratch);
  };
}

}  // namespace hb::cpu
