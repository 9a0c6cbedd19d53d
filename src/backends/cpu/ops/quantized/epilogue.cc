#include "backends/cpu/ops/quantized/epilogue.h"

#include "ir/ops.h"

namespace hb::cpu::quantized {
namespace {

using enum Op;

// The rounding and clamping that `node` applies to its result, in levels. It includes the bounds of a Relu or a Clip.
RoundAndClamp RoundAndClampOf(Value node) {
  RoundAndClamp rounding;
  Bounds& bounds = rounding.bounds;
  if (node.quant()) {
    const double zero_point = node.quant()->zero_point();
    bounds = {static_cast<float>(Lowest(node.dtype()) - zero_point),
              static_cast<float>(Highest(node.dtype()) - zero_point)};
    rounding.rounds = true;
  }
  const auto limit = [&, range = bounds](AttrKey key) {
    return std::clamp(static_cast<float>(node.attrs().Real(key)) / ScaleOf(node), range.low, range.high);
  };
  if (node.is(kRelu)) bounds.low = 0;
  if (node.is(kClip)) bounds = {limit(AttrKey::kMinValue), limit(AttrKey::kMaxValue)};
  return rounding;
}

PostOp PostOpOf(const EpilogueLink& link) {
  const Value node = link.node, input = node.input(link.side), other = node.input(1 - link.side);
  const double in = ScaleOf(input), out = ScaleOf(node);
  const auto post_op = [&](PostOp::Action action, double factor, double second = 0) {
    return PostOp{action, static_cast<float>(factor), static_cast<float>(second),
                  other ? QuantTypeOf(other) : QuantType()};
  };
  if (node.is(kQuantize)) return post_op(PostOp::kDivide, out);
  if (node.is(kGelu)) return post_op(PostOp::kGelu, in, 1 / out);
  if (!other) return post_op(PostOp::kAffine, in / out);
  const bool is_tensor = static_cast<bool>(link.operand());
  const double unit = is_tensor ? ScaleOf(other) : *ScalarOf(other);
  if (node.is(kDiv))
    return node.quant() ? post_op(PostOp::kAffine, in / unit / out) : post_op(PostOp::kDivide, unit / in);
  if (node.is(kMul)) return post_op(is_tensor ? PostOp::kMultiply : PostOp::kAffine, in * unit / out);
  const auto sign = [&](int side) { return node.is(kSub) && side == 1 ? -1 : 1; };
  return post_op(is_tensor ? PostOp::kAdd : PostOp::kAffine, sign(link.side) * in / out,
                 sign(1 - link.side) * unit / out);
}

View AsMatrix(const Matrix& matrix, Value value) {
  const int64_t columns = value.rank() == 0 ? 1 : value.dim(-1);
  return {
      {{value.count() / columns, columns}, {matrix.stride, 1}}, matrix.at, static_cast<int64_t>(SizeOf(value.dtype()))};
}

Block FromRow(Block block, int64_t row, DType dtype) {
  if (row != 0) block.data = static_cast<std::byte*>(block.data) + row * block.row_stride * SizeOf(dtype);
  return block;
}

}  // namespace

PostOps MakePostOps(PlanBuilder& builder, const QEpilogueMatch& match, SourceValues source) {
  PostOps post_ops{};
  Value last = match.source;
  RoundAndClamp pending = source == SourceValues::kUnrounded ? RoundAndClampOf(last) : RoundAndClamp();
  for (const EpilogueLink& link : match.links) {
    last = link.node;
    if (last.is(kCast)) continue;
    PostOp& post_op = post_ops.ops[post_ops.count++] = PostOpOf(link);
    post_op.before = std::exchange(pending, RoundAndClampOf(last));
  }
  post_ops.bounds = pending.bounds;
  post_ops.output = QuantTypeOf(last);
  if (!match.table.nodes.empty()) {
    const auto table = std::make_shared<Table>(MakeTable(match.table));
    post_ops.table = table->data();
    builder.Keep(table, table->data());
  }
  return post_ops;
}

void DequantizeBlock(const RowKernels& kernels, const Block& quantized, const QuantType& quant_type, float scale,
                     int64_t rows, int64_t columns, float* dequantized, int64_t stride) {
  static constexpr PostOps kNoPostOps{};
  kernels.requantize({0, 0, rows, columns, quantized, quant_type, scale}, kNoPostOps,
                     {.output = {dequantized, stride, 1}});
}

QEpilogue::QEpilogue(PlanBuilder& builder, const QEpilogueMatch& match, Destination destination)
    : post_ops(MakePostOps(builder, match, SourceValues::kUnrounded)) {
  const Value result = match.result;
  const Shape shape = destination == kRows ? Shape{result.count() / result.dim(-1), result.dim(-1)} : result.shape();
  Value in_place_input;
  int post_op = 0;
  for (const EpilogueLink& link : match.links) {
    if (const Value operand = link.operand()) {
      const View view =
          destination == kRows ? AsMatrix(builder.ReadRows(operand), operand) : builder.Read(operand, Layout::kInner);
      operands_.emplace_back(post_op, MatrixBatch(view, shape));
      if (operand.count() == result.count() && !operand->inputs.empty()) in_place_input = operand;
    }
    post_op += !link.node.is(kCast);
  }
  if (destination == kRows) output_ = MatrixBatch(AsMatrix(builder.WriteRows(result, in_place_input), result), shape);
  if (destination == kMatrices) output_ = MatrixBatch(builder.Write(result, Layout::kInner), shape);
}

PostOpBuffers QEpilogue::At(const Run& run, int64_t index, int64_t first) const {
  PostOpBuffers buffers{};
  for (const auto& [post_op, operand] : operands_) {
    buffers.operands[post_op] = FromRow(operand.At(run, index), first, post_ops.ops[post_op].operand.dtype);
  }
  if (output_) buffers.output = FromRow(output_->At(run, index), first, post_ops.output.dtype);
  return buffers;
}

}  // namespace hb::cpu::quantized
