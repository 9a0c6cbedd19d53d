// Quantised elementwise nodes that follow no layer.
#include "backends/cpu/ops/common/elementwise_program.h"
#include "backends/cpu/ops/quantized/layers.h"
#include "backends/cpu/plan/strided_loop.h"

namespace hb::cpu::integer {
namespace {

struct ElementwiseStep {
  Nest nest;  // the source, the operands, the result
  Coding coding;
  Pipeline pipeline;
  std::vector<int> stages;  // of each operand

  void Compute(const RowKernels& kernels, const Blocks& blocks, int64_t rows, int64_t columns) const {
    Places places{.output = blocks[stages.size() + 1]};
    for (size_t i = 0; i < stages.size(); ++i) places.operands[stages[i]] = blocks[i + 1];
    if (pipeline.count == 0) {
      for (int64_t i = 0; i < rows; ++i) {
        kernels.look_up(pipeline.table, static_cast<uint8_t*>(blocks[0].data) + i * blocks[0].row_stride,
                        static_cast<uint8_t*>(places.output.data) + i * places.output.row_stride, columns);
      }
      return;
    }
    Source source{0, 0, rows, columns, blocks[0], coding};
    // The kernel goes down strips, so one long row is folded.
    constexpr int64_t kWidth = 64;
    if (rows == 1 && columns > kWidth) {
      const auto fold = [](Block& block) { block.row_stride = kWidth * block.column_stride; };
      fold(source.values);
      fold(places.output);
      std::for_each(std::begin(places.operands), std::end(places.operands), fold);
      source.rows = columns / kWidth;
      source.columns = kWidth;
      kernels.requantize(source, pipeline, places);
      source.values.data =
          static_cast<std::byte*>(source.values.data) + source.rows * source.values.row_stride * SizeOf(coding.dtype);
      source.row = std::exchange(source.rows, 1);
      source.columns = columns % kWidth;
    }
    if (source.columns > 0) kernels.requantize(source, pipeline, places);
  }

  void operator()(const Run& run) const {
    nest.ForEachBlock(run, 1, [&](const Blocks& blocks, int64_t rows, int64_t columns) {
      Compute(RowKernelsOf(run.machine), blocks, rows, columns);
    });
  }
};

void EmitElementwise(const Tail& tail, Builder& builder) {
  std::vector<const View*> views{&builder.Read(tail.source, Layout::kInner)};
  std::vector<int> stages;
  for (int i = 0; i < std::ssize(tail.links); ++i) {
    if (const Value operand = tail.links[i].operand()) {
      views.push_back(&builder.Read(operand, Layout::kInner));
      stages.push_back(i);
    }
  }
  views.push_back(&builder.Write(tail.result, Layout::kInner, tail.source->inputs.empty() ? Value() : tail.source));
  const char* name = tail.table.nodes.empty() ? ByWidth(tail.result.quant() ? tail.result : tail.source,
                                                        "int8_elementwise", "int16_elementwise")
                                              : "int8_table";
  builder.AddStep(
      name, ElementwiseStep{Nest(views), CodingOf(tail.source), MakePipeline(builder, tail, false), std::move(stages)});
}

}  // namespace

Emit SelectElementwise(Value node, Selection& selection) {
  std::optional<Tail> tail = FindLoneTail(node);
  if (!tail) return nullptr;
  // A float program can quantise its own result.
  const Value source = tail->source;
  if (tail->table.nodes.empty() && !source.quant() && source->uses == 1 && IsProgrammable(source)) return nullptr;
  tail->AddNodesTo(selection.absorbed);
  selection.absorbed.erase(std::find(selection.absorbed.rbegin(), selection.absorbed.rend(), source).base() - 1);
  return [tail = std::move(*tail)](Builder& builder) { EmitElementwise(tail, builder); };
}

}  // namespace hb::cpu::integer
