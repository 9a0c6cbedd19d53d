// Fused fp32 attention, head by head. The scores of a long sequence would not fit the cache, so they exist only for one
// block of queries and one block of keys at a time, and an online softmax joins the blocks.
#include "backends/common/attention.h"

#include <cmath>

#include "backends/cpu/ops/common/elementwise_program.h"
#include "backends/cpu/ops/common/matrix_batch.h"
#include "backends/cpu/ops/float/selectors.h"

namespace hb::cpu {
namespace {

// Up to this many queries, packing the keys and values would cost more than it saves.
constexpr int64_t kFewQueries = 2;
constexpr int64_t kQueryBlock = 48, kKeyBlock = 512;

float* Floats(const Block& block, int64_t row, int64_t column = 0) {
  return static_cast<float*>(block.data) + row * block.row_stride + column * block.column_stride;
}

// Elementwise nodes that run in place on a block of scores, before or after the softmax. A mask is the usual one.
struct ScoreOps {
  ElementwiseProgram program;
  std::vector<std::pair<MatrixBatch, int64_t>> operands;  // each with its element size

  ScoreOps(PlanBuilder& builder, Value scores, std::span<const Value> nodes) {
    if (nodes.empty()) return;
    Values inputs{scores};
    program = ElementwiseProgram(nodes, inputs);
    for (size_t i = 1; i < inputs.size(); ++i) {
      operands.emplace_back(MatrixBatch(builder.Read(inputs[i]), scores.shape()), SizeOf(inputs[i].dtype()));
    }
  }

  void Apply(const Run& run, int64_t head, IndexRange queries, IndexRange keys, const Block& scores) const {
    if (program.empty()) return;
    Blocks blocks{scores};
    for (size_t i = 0; i < operands.size(); ++i) {
      Block& block = blocks[i + 1] = operands[i].first.At(run, head);
      const int64_t first = queries.begin * block.row_stride + keys.begin * block.column_stride;
      block.data = static_cast<std::byte*>(block.data) + first * operands[i].second;
    }
    program.Run(run.machine.floats, blocks.data(), scores, queries.size(), keys.size());
  }
};

// The keys that each query sees, from the bounds of a kWindowSoftmax.
struct KeyWindow {
  MatrixBatch first, last;
  bool zeroes_hidden_rows;

  // Fills `seen` with the range of keys of each of `queries`, and returns a range that covers them all.
  IndexRange Find(const Run& run, int64_t head, IndexRange queries, IndexRange* seen) const {
    const Block low = first.At(run, head), high = last.At(run, head);
    IndexRange any{INT64_MAX, 0};
    for (int64_t query = queries.begin; query < queries.end; ++query, ++seen) {
      *seen = {static_cast<const int32_t*>(low.data)[query * low.row_stride],
               static_cast<const int32_t*>(high.data)[query * high.row_stride] + int64_t{1}};
      any = {std::min(any.begin, seen->begin), std::max(any.end, seen->end)};
    }
    return any;
  }

  // `scores` holds one query's scores for the block `keys`. This sets those outside `seen` to minus infinity.
  static void HideOthers(IndexRange seen, IndexRange keys, float* scores) {
    const auto at = [&](int64_t key) { return scores + (std::clamp(key, keys.begin, keys.end) - keys.begin); };
    std::fill(scores, at(seen.begin), -INFINITY);
    std::fill(at(seen.end), at(keys.end), -INFINITY);
  }
};

struct AttentionStep {
  MatrixBatch queries, keys, values, output;  // the keys are [depth, positions]
  std::optional<MatrixBatch> mask;            // an addend that the GEMM of the scores applies itself
  std::optional<KeyWindow> window;
  ScoreOps pre_softmax, post_softmax;
  float scale;
  int64_t heads, query_count, key_count, depth, width;
  bool packs, zeroes_nan;
  int64_t key_block = 0;

  // A thread's scratch holds packed keys, packed values, scaled queries and scores. These are their sizes in floats.
  int64_t packed_keys() const { return packs ? depth * RoundUp(key_count, 16) : 0; }
  int64_t packed_values() const { return packs ? key_count * RoundUp(width, 16) : 0; }
  int64_t query_block() const { return std::min(kQueryBlock, query_count); }
  int64_t scaled_queries() const { return RoundUp(query_block() * depth, 16); }
  int64_t score_stride() const { return RoundUp(key_block, 16) | 16; }
  size_t scratch_bytes() const {
    return (packed_keys() + packed_values() + scaled_queries() + query_block() * score_stride()) * sizeof(float);
  }

  void Pack(const Run& run, int64_t head, float* packed) const {
    const Block k = keys.At(run, head), v = values.At(run, head);
    for (int64_t first = 0; first < key_count; first += key_block) {
      const int64_t count = std::min(key_block, key_count - first);
      run.machine.floats.pack({Floats(k, 0, first), k.row_stride, k.column_stride}, depth, count,
                              packed + first * depth);
      run.machine.floats.pack({Floats(v, first), v.row_stride, v.column_stride}, count, width,
                              packed + packed_keys() + first * RoundUp(width, 16));
    }
  }

  void Score(const Run& run, int64_t head, const float* q, IndexRange part, IndexRange span, const float* packed,
             float* scores) const {
    const FloatKernels& kernels = run.machine.floats;
    const int64_t rows = part.size();
    if (!packs) {
      const Block k = keys.At(run, head);
      for (int64_t i = 0; i < rows; ++i) {
        kernels.dots(q + i * depth, Floats(k, 0, span.begin), k.column_stride, depth, scores + i * score_stride(),
                     span.size());
      }
      return;
    }
    const Block bias = mask ? mask->At(run, head) : Block();
    // Going strip by strip keeps each strip of keys in the first-level cache while all the queries use it.
    for (int64_t first = 0; first < span.size(); first += kStrip) {
      kernels.multiply({.rows = rows,
                        .columns = std::min(kStrip, span.size() - first),
                        .depth = depth,
                        .a = q,
                        .a_stride = depth,
                        .b = packed + (span.begin + first) * depth,
                        .addend = mask ? Floats(bias, part.begin, span.begin + first) : nullptr,
                        .addend_stride = bias.row_stride,
                        .c = scores + first,
                        .c_stride = score_stride()});
    }
  }

  // Adds the weighted values of a block of keys to `out`, or replaces `out` with them if this block `starts` the sum.
  void AddWeightedValues(const Run& run, int64_t head, const float* weights, int64_t rows, IndexRange span,
                         const float* packed, const Block& out, bool starts) const {
    if (!packs) {
      const Block v = values.At(run, head);
      for (int64_t i = 0; i < rows; ++i) {
        if (starts) std::fill_n(Floats(out, i), width, 0);
        run.machine.floats.add_rows(weights + i * score_stride(), Floats(v, span.begin), v.row_stride, span.size(),
                                    Floats(out, i), width);
      }
      return;
    }
    run.machine.floats.multiply({.rows = rows,
                                 .columns = width,
                                 .depth = span.size(),
                                 .a = weights,
                                 .a_stride = score_stride(),
                                 .b = packed + packed_keys() + span.begin * RoundUp(width, 16),
                                 .addend = starts ? nullptr : Floats(out, 0),
                                 .addend_stride = out.row_stride,
                                 .c = Floats(out, 0),
                                 .c_stride = out.row_stride});
  }

  static void ScaleRows(const Run& run, const Block& rows, Block factors, const Block& result, int64_t count,
                        int64_t columns) {
    const Block operands[] = {rows, factors};
    run.machine.floats.map({Op::kMul}, operands, result, count, columns);
  }

  void Attend(const Run& run, int64_t head, IndexRange part, float* packed) const {
    const int64_t rows = part.size();
    float *q = packed + packed_keys() + packed_values(), *scores = q + scaled_queries();
    Block source = queries.At(run, head), out = output.At(run, head);
    source.data = Floats(source, part.begin);
    out = {Floats(out, part.begin), out.row_stride, 1};
    ScaleRows(run, source, {const_cast<float*>(&scale), 0, 0}, {q, depth, 1}, rows, depth);

    float peaks[kQueryBlock], totals[kQueryBlock] = {}, shrink[kQueryBlock];
    std::fill_n(peaks, rows, Bounds().low);
    const bool is_online = post_softmax.program.empty();
    const Block block{scores, score_stride(), 1};
    // Blocks of keys that no query sees are skipped, but one block always runs, to start the sums.
    IndexRange seen[kQueryBlock];
    const IndexRange wanted = window ? window->Find(run, head, part, seen) : IndexRange{0, key_count};
    const int64_t start = std::clamp<int64_t>(wanted.begin, 0, key_count - 1) / key_block * key_block;
    for (int64_t first = start; first < std::clamp(wanted.end, start + 1, key_count); first += key_block) {
      const IndexRange span{first, std::min(first + key_block, key_count)};
      Score(run, head, q, part, span, packed, scores);
      pre_softmax.Apply(run, head, part, span, block);
      for (int64_t i = 0; window && i < rows; ++i) KeyWindow::HideOthers(seen[i], span, Floats(block, i));
      run.machine.floats.softmax({scores, scores, rows, span.size(), score_stride(), score_stride(),
                                  is_online ? peaks : nullptr, totals, shrink});
      post_softmax.Apply(run, head, part, span, block);
      if (first > start) ScaleRows(run, out, {shrink, 1, 0}, out, rows, width);
      AddWeightedValues(run, head, scores, rows, span, packed, out, first == start);
    }
    if (!is_online) return;
    const bool zeroes_hidden = window && window->zeroes_hidden_rows;
    for (int64_t i = 0; i < rows; ++i) totals[i] = zeroes_hidden && totals[i] == 0 ? 0 : 1 / totals[i];
    ScaleRows(run, out, {totals, 1, 0}, out, rows, width);
    // The NaN guard can be applied to the result, because a row's weights are either all NaN or none of them is.
    for (int64_t i = 0; i < rows && zeroes_nan; ++i) {
      if (!std::isfinite(totals[i])) std::fill_n(Floats(out, i), width, 0);
    }
  }

  void operator()(const Run& run) const {
    const int64_t unit = run.machine.floats.tile_rows;
    const int64_t blocks = CeilDiv(CeilDiv(query_count, unit), kQueryBlock / unit);
    run.team.For(heads * blocks, [&](int64_t task, Worker& worker) {
      const int64_t head = task / blocks;
      if (packs && std::exchange(worker.scratch_tag, head) != head) Pack(run, head, worker.Scratch());
      Attend(run, head, Share(query_count, blocks, task % blocks, unit), worker.Scratch());
    });
  }
};

// The order of the last two axes of keys or values.
enum class AxisOrder { kFeaturesFirst, kPositionsFirst };

// Returns keys or values as [..., heads] matrices in `order`, without the axis along which grouped heads repeat.
View ReadOperand(PlanBuilder& builder, const backend::AttentionOperand& operand, AxisOrder order) {
  View view = SwapLastAxes(builder.Read(operand.source), operand.transposed != (order == AxisOrder::kFeaturesFirst));
  if (operand.repeats > 1) {
    view.shape.erase(view.shape.end() - 3);
    view.strides.erase(view.strides.end() - 3);
  }
  return WithUnitStride(builder, std::move(view), UnitStride::kEitherAxis);
}

void EmitAttention(Value node, const backend::Attention& found, PlanBuilder& builder) {
  const View q = WithUnitStride(builder, builder.Read(found.queries));
  const View k = ReadOperand(builder, found.keys, AxisOrder::kFeaturesFirst),
             v = ReadOperand(builder, found.values, AxisOrder::kPositionsFirst);
  const Shape& shape = node.shape();
  const bool packs = node.dim(-2) > kFewQueries || k.strides.end()[-2] != 1 || v.strides.back() != 1;
  Value scores = found.scores;
  std::span<const Value> pre_softmax = found.pre_softmax;
  std::optional<MatrixBatch> mask;
  if (packs && !pre_softmax.empty() && pre_softmax[0].is(Op::kAdd) && IsAllFloat(pre_softmax[0])) {
    const Value other = pre_softmax[0].input(pre_softmax[0].input(0) == scores ? 1 : 0);
    if (other.rank() > 0 && other.dim(-1) == scores.dim(-1)) {
      mask = MatrixBatch(builder.Read(other, Layout::kInner), shape);
      scores = pre_softmax[0];
      pre_softmax = pre_softmax.subspan(1);
    }
  }
  std::optional<KeyWindow> window;
  if (const Value softmax = found.softmax; softmax.is(Op::kWindowSoftmax)) {
    window = {MatrixBatch(builder.Read(softmax.input(1)), shape), MatrixBatch(builder.Read(softmax.input(2)), shape),
              softmax.attrs().Int(AttrKey::kZeroIfHidden) != 0};
  }
  AttentionStep step{.queries = MatrixBatch(q, shape),
                     .keys = MatrixBatch(k, shape, found.keys.repeats),
                     .values = MatrixBatch(v, shape, found.values.repeats),
                     .mask = std::move(mask),
                     .window = std::move(window),
                     .pre_softmax = ScoreOps(builder, scores, pre_softmax),
                     .post_softmax = ScoreOps(builder, found.softmax, found.post_softmax),
                     .scale = static_cast<float>(found.scale),
                     .heads = node.count() / (node.dim(-2) * node.dim(-1)),
                     .query_count = node.dim(-2),
                     .key_count = k.shape.back(),
                     .depth = q.shape.back(),
                     .width = node.dim(-1),
                     .packs = packs,
                     .zeroes_nan = found.zeroes_nan};
  step.output = MatrixBatch(builder.Write(node, Layout::kInner), shape);
  // Nodes after the softmax need its final values, which an online softmax never has. With those, all keys are one
  // block.
  const int64_t key_blocks = found.post_softmax.empty() ? CeilDiv(step.key_count, kKeyBlock) : 1;
  step.key_block = RoundUp(CeilDiv(step.key_count, key_blocks), kStrip);
  const size_t scratch = step.scratch_bytes();
  builder.AddStep("attention", std::move(step), scratch);
}

// Whether the nodes of `chain` and their operands are few enough for one ElementwiseProgram.
bool FitsProgram(const Values& chain) {
  size_t inputs = 1;
  for (Value node : chain) inputs += node->inputs.size() - 1;
  return inputs <= kMaxProgramInputs && chain.size() <= kMaxProgramNodes;
}

}  // namespace

Emit SelectAttention(Value node, Selection& selection) {
  if (!node.is(Op::kMatMul) || !IsAllFloat(node)) return nullptr;
  std::optional<backend::Attention> found =
      backend::MatchAttention(node, IsFusibleIntermediate, backend::NanGuard::kSupported);
  if (!found || !IsAllFloat(found->scores) || found->softmax.dtype() != DType::kFloat32 ||
      found->softmax.input(0).quant() || !FitsProgram(found->pre_softmax) || !FitsProgram(found->post_softmax)) {
    return nullptr;
  }
  selection.absorbed.insert(selection.absorbed.end(), found->absorbed.begin(), found->absorbed.end());
  return [node, found = std::move(*found)](PlanBuilder& builder) { EmitAttention(node, found, builder); };
}

}  // namespace hb::cpu
