// The step for quantized elementwise nodes that are not the epilogue of a layer.
#include "backends/cpu/ops/common/elementwise_program.h"
#include "backends/cpu/ops/quantized/layers.h"
#include "backends/cpu/plan/strided_loop.h"

namespace hb::cpu::quantized {
namespace {

struct ElementwiseStep {
  StridedLoop loop;  // over the source, the post-ops' operands and the result
  QuantType quant_type;
  PostOps post_ops;
  std::vector<int> op_indices;  // for each operand, the index of its post-op

  void Compute(const RowKernels& kernels, const Blocks& blocks, int64_t rows, int64_t columns) const {
    PostOpBuffers buffers{.output = blocks[op_indices.size() + 1]};
    for (size_t i = 0; i < op_indices.size(); ++i) buffers.operands[op_indices[i]] = blocks[i + 1];
    if (post_ops.count == 0) {
      for (int64_t i = 0; i < rows; ++i) {
        kernels.look_up(post_ops.table, static_cast<uint8_t*>(blocks[0].data) + i * blocks[0].row_stride,
                        static_cast<uint8_t*>(buffers.output.data) + i * buffers.output.row_stride, columns);
      }
      return;
    }
    RequantizeInput source{0, 0, rows, columns, blocks[0], quant_type};
    // The kernel is set up once for each strip of columns, and then runs down the rows. One long row would repeat the
    // set-up for every few values, so it is folded into rows of this width.
    constexpr int64_t kWidth = 64;
    if (rows == 1 && columns > kWidth) {
      const auto fold = [](Block& block) { block.row_stride = kWidth * block.column_stride; };
      fold(source.values);
      fold(buffers.output);
      std::for_each(std::begin(buffers.operands), std::end(buffers.operands), fold);
      source.rows = columns / kWidth;
      source.columns = kWidth;
      kernels.requantize(source, post_ops, buffers);
      source.values.data = static_cast<std::byte*>(source.values.data) +
                           source.rows * source.values.row_stride * SizeOf(quant_type.dtype);
      source.row = std::exchange(source.rows, 1);
      source.columns = columns % kWidth;
    }
    if (source.columns > 0) kernels.requantize(source, post_ops, buffers);
  }

  void operator()(const Run& run) const {
    loop.ForEachBlock(run, 1, [&](const Blocks& blocks, int64_t rows, int64_t columns) {
      Compute(run.machine.quantized_rows, blocks, rows, columns);
    });
  }
};

void EmitElementwise(const QEpilogueMatch& match, PlanBuilder& builder) {
  std::vector<const View*> views{&builder.Read(match.source, Layout::kInner)};
  std::vector<int> op_indices;
  for (int i = 0; i < std::ssize(match.links); ++i) {
    if (const Value operand = match.links[i].operand()) {
      views.push_back(&builder.Read(operand, Layout::kInner));
      op_indices.push_back(i);
    }
  }
  views.push_back(&builder.Write(match.result, Layout::kInner, match.source->inputs.empty() ? Value() : match.source));
  const char* name = match.table.nodes.empty() ? LabelByWidth(match.result.quant() ? match.result : match.source,
                                                              "int8_elementwise", "int16_elementwise")
                                               : "int8_table";
  builder.AddStep(name, ElementwiseStep{StridedLoop(views), QuantTypeOf(match.source),
                                        MakePostOps(builder, match, SourceValues::kRounded), std::move(op_indices)});
}

}  // namespace

Emit SelectElementwise(Value node, Selection& selection) {
  std::optional<QEpilogueMatch> match = MatchStandaloneQEpilogue(node);
  if (!match) return nullptr;
  // If the source is the result of float elementwise nodes, their program can quantize it too, which saves a step.
  const Value source = match->source;
  if (match->table.nodes.empty() && !source.quant() && source->uses == 1 && IsFusibleElementwise(source))
    return nullptr;
  match->AddNodesTo(selection.absorbed);
  selection.absorbed.erase(std::find(selection.absorbed.rbegin(), selection.absorbed.rend(), source).base() - 1);
  return [match = std::move(*match)](PlanBuilder& builder) { EmitElementwise(match, builder); };
}

}  // namespace hb::cpu::quantized
