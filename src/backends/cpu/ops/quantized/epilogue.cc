#include "backends/cpu/ops/quantized/epilogue.h"

#include "ir/ops.h"

namespace hb::cpu::integer {
namespace {

using enum Op;

// In steps from the zero point.
Settling SettlingOf(Value node) {
  Settling settling;
  Bounds& bounds = settling.bounds;
  if (node.quant()) {
    const double zero_point = node.quant()->zero_point();
    bounds = {static_cast<float>(Lowest(node.dtype()) - zero_point),
              static_cast<float>(Highest(node.dtype()) - zero_point)};
    settling.rounds = true;
  }
  const auto limit = [&, range = bounds](Key key) {
    return std::clamp(static_cast<float>(node.attrs().Real(key)) / ScaleOf(node), range.low, range.high);
  };
  if (node.is(kRelu)) bounds.low = 0;
  if (node.is(kClip)) bounds = {limit(Key::kMinValue), limit(Key::kMaxValue)};
  return settling;
}

Stage StageOf(const Link& link) {
  const Value node = link.node, input = node.input(link.side), other = node.input(1 - link.side);
  const double in = ScaleOf(input), out = ScaleOf(node);
  const auto stage = [&](Stage::Action action, double factor, double second = 0) {
    return Stage{action, static_cast<float>(factor), static_cast<float>(second), other ? CodingOf(other) : Coding()};
  };
  if (node.is(kQuantize)) return stage(Stage::kDivide, out);
  if (node.is(kGelu)) return stage(Stage::kGelu, in, 1 / out);
  if (!other) return stage(Stage::kAffine, in / out);
  const bool is_tensor = static_cast<bool>(link.operand());
  const double unit = is_tensor ? ScaleOf(other) : *ScalarOf(other);
  if (node.is(kDiv)) return node.quant() ? stage(Stage::kAffine, in / unit / out) : stage(Stage::kDivide, unit / in);
  if (node.is(kMul)) return stage(is_tensor ? Stage::kMultiply : Stage::kAffine, in * unit / out);
  const auto sign = [&](int side) { return node.is(kSub) && side == 1 ? -1 : 1; };
  return stage(is_tensor ? Stage::kAdd : Stage::kAffine, sign(link.side) * in / out, sign(1 - link.side) * unit / out);
}

View AsMatrix(const Matrix& matrix, Value value) {
  const int64_t columns = value.rank() == 0 ? 1 : value.dim(-1);
  return {
      matrix.at, static_cast<int64_t>(SizeOf(value.dtype())), {value.count() / columns, columns}, {matrix.stride, 1}};
}

Block FromRow(Block block, int64_t row, DType dtype) {
  if (row != 0) block.data = static_cast<std::byte*>(block.data) + row * block.row_stride * SizeOf(dtype);
  return block;
}

}  // namespace

Pipeline MakePipeline(Builder& builder, const Tail& tail, bool settles_source) {
  Pipeline pipeline{};
  Value last = tail.source;
  Settling pending = settles_source ? SettlingOf(last) : Settling();
  for (const Link& link : tail.links) {
    last = link.node;
    if (last.is(kCast)) continue;
    Stage& stage = pipeline.stages[pipeline.count++] = StageOf(link);
    stage.before = std::exchange(pending, SettlingOf(last));
  }
  pipeline.bounds = pending.bounds;
  pipeline.output = CodingOf(last);
  if (!tail.table.nodes.empty()) {
    const auto table = std::make_shared<Table>(MakeTable(tail.table));
    pipeline.table = table->data();
    builder.Keep(table, table->data());
  }
  return pipeline;
}

void ToReals(const RowKernels& kernels, const Block& stored, const Coding& coding, float scale, int64_t rows,
             int64_t columns, float* reals, int64_t stride) {
  static constexpr Pipeline kNoStages{};
  kernels.requantize({0, 0, rows, columns, stored, coding, scale}, kNoStages, {.output = {reals, stride, 1}});
}

Sink::Sink(Builder& builder, const Tail& tail, Form form) : pipeline(MakePipeline(builder, tail, true)) {
  const Value result = tail.result;
  const Shape shape = form == kRows ? Shape{result.count() / result.dim(-1), result.dim(-1)} : result.shape();
  Value spent;
  int stage = 0;
  for (const Link& link : tail.links) {
    if (const Value operand = link.operand()) {
      const View view =
          form == kRows ? AsMatrix(builder.ReadRows(operand), operand) : builder.Read(operand, Layout::kInner);
      operands_.emplace_back(stage, Stack(view, shape));
      if (operand.count() == result.count() && !operand->inputs.empty()) spent = operand;
    }
    stage += !link.node.is(kCast);
  }
  if (form == kRows) output_ = Stack(AsMatrix(builder.WriteRows(result, spent), result), shape);
  if (form == kMatrices) output_ = Stack(builder.Write(result, Layout::kInner), shape);
}

Places Sink::At(const Run& run, int64_t index, int64_t first) const {
  Places places{};
  for (const auto& [stage, operand] : operands_) {
    places.operands[stage] = FromRow(operand.At(run, index), first, pipeline.stages[stage].operand.dtype);
  }
  if (output_) places.output = FromRow(output_->At(run, index), first, pipeline.output.dtype);
  return places;
}

}  // namespace hb::cpu::integer
