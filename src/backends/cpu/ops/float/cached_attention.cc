// The step for kAttention, which reads a cache where it is and learns its length at run time. The query heads that
// share a cache head are taken together, so that they share each pass over it.
#include <cmath>

#include "backends/cpu/ops/float/selectors.h"
#include "ir/attention.h"

namespace hb::cpu {
namespace {

// With fewer blocks of queries than kWantedTasks, the keys are cut into parts, of at least kLeastPartKeys. The cut does
// not depend on the number of threads, so neither does the result.
constexpr int64_t kWantedTasks = 48, kLeastPartKeys = 256;

// A tensor [batch, heads, rows, features] whose features are contiguous.
struct HeadRows {
  Ref at;
  int64_t batch_stride = 0, head_stride = 0, row_stride = 0;

  HeadRows() = default;
  explicit HeadRows(const View& view)
      : at(view.at), batch_stride(view.strides[0]), head_stride(view.strides[1]), row_stride(view.strides[2]) {}

  float* Row(const Run& run, int64_t batch, int64_t head, int64_t row) const {
    return run.Get(at) + batch * batch_stride + head * head_stride + row * row_stride;
  }
};

IndexRange Overlap(IndexRange a, IndexRange b) {
  const int64_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

// Some queries of one sequence that share a cache head. They are numbered by position, and then by head.
struct QueryBlock {
  int64_t batch, group;
  IndexRange queries;
};

struct CachedAttentionStep {
  HeadRows queries, keys, values, output;
  Ref cached_keys, cached_values, extents, starts, spans, bias;
  Ref partials;  // [blocks, most_parts] of partial_floats()
  Shape bias_shape;
  int64_t batches, groups, group_heads, positions, depth, width, capacity, added;
  float scale, softcap;
  bool zero_if_hidden, is_few;

  int64_t block_size() const { return is_few ? group_heads : kAttendingQueries; }
  int64_t group_blocks() const { return CeilDiv(positions * group_heads, block_size()); }
  int64_t blocks() const { return batches * groups * group_blocks(); }
  int64_t most_parts() const { return CeilDiv(kWantedTasks, blocks()); }
  // What a block makes of one part of the keys: the peaks, the totals, and then the results.
  int64_t partial_floats() const { return RoundUp(block_size() * (2 + width), 16); }

  int64_t Rows(const Run& run) const { return std::clamp<int64_t>(run.Get<int32_t>(extents)[0], 0, capacity); }
  int64_t Columns(const Run& run) const { return std::clamp<int64_t>(run.Get<int32_t>(extents)[1], 0, bias_shape[3]); }
  IndexRange NewPositions(const Run& run, int64_t batch) const {
    const int64_t start = run.Get<int32_t>(starts)[batch];
    return {start, start + added};
  }

  QueryBlock BlockAt(int64_t index) const {
    const int64_t head = index / group_blocks(), first = index % group_blocks() * block_size();
    return {head / groups, head % groups, {first, std::min(first + block_size(), positions * group_heads)}};
  }

  // A range that covers the positions that the block's queries see.
  IndexRange Seen(const Run& run, const QueryBlock& block) const {
    const int32_t* bounds = run.Get<int32_t>(spans) + block.batch * positions * 2;
    IndexRange any{INT32_MAX, 0};
    for (int64_t s = block.queries.begin / group_heads; s * group_heads < block.queries.end; ++s) {
      const IndexRange span{bounds[2 * s], bounds[2 * s + 1] + int64_t{1}};
      if (span.size() > 0) any = {std::min(any.begin, span.begin), std::max(any.end, span.end)};
    }
    const int64_t end = std::max(Rows(run), NewPositions(run, block.batch).end);
    return Overlap(any, {0, bias ? std::min(end, Columns(run)) : end});
  }

  AttendingQuery QueryAt(const Run& run, const QueryBlock& block, int64_t index) const {
    const int64_t b = block.batch, s = index / group_heads, h = block.group * group_heads + index % group_heads;
    const int32_t* span = run.Get<int32_t>(spans) + (b * positions + s) * 2;
    AttendingQuery query{queries.Row(run, b, h, s), nullptr, output.Row(run, b, h, s), span[0], span[1]};
    if (bias) {
      const auto along = [&](int axis, int64_t at) { return bias_shape[axis] == 1 ? 0 : at; };
      const int64_t row = (along(0, b) * bias_shape[1] + along(1, h)) * bias_shape[2] + along(2, s);
      query.bias = run.Get(bias) + row * Columns(run);
    }
    return query;
  }

  // The rows at the positions `seen`: those of the cache before the new ones, the new ones, and those after.
  void FindRuns(const Run& run, const QueryBlock& block, IndexRange seen, KeyRun (&runs)[3]) const {
    const int64_t rows = Rows(run);
    const IndexRange fresh = NewPositions(run, block.batch);
    const auto cached = [&](IndexRange range) -> KeyRun {
      range = Overlap(Overlap(range, seen), {0, rows});
      if (range.size() == 0) return {};
      const int64_t row = (block.batch * groups + block.group) * rows + range.begin;
      return {run.Get(cached_keys) + row * depth,
              run.Get(cached_values) + row * width,
              depth,
              width,
              range.begin,
              range.size()};
    };
    runs[0] = cached({0, fresh.begin});
    runs[2] = cached({fresh.end, rows});
    if (const IndexRange range = Overlap(fresh, seen); range.size() > 0) {
      const auto first_of = [&](const HeadRows& tensor) {
        return tensor.Row(run, block.batch, block.group, range.begin - fresh.begin);
      };
      runs[1] = {first_of(keys), first_of(values), keys.row_stride, values.row_stride, range.begin, range.size()};
    }
  }

  // Attends to the positions `seen`, and leaves the peaks and the totals in `sums`, block_size() apart. The results go
  // to `results`, or to the output if that is null.
  void Attend(const Run& run, const QueryBlock& block, IndexRange seen, float* sums, float* results,
              float* scratch) const {
    AttendingQuery attending[kAttendingQueries];
    const int64_t count = block.queries.size();
    for (int64_t i = 0; i < count; ++i) {
      attending[i] = QueryAt(run, block, block.queries.begin + i);
      if (results) attending[i].result = results + i * width;
    }
    const auto call = [&](auto kernel, IndexRange some, IndexRange range) {
      AttentionPart part{.queries = attending + some.begin,
                         .query_count = some.size(),
                         .depth = depth,
                         .width = width,
                         .scale = scale,
                         .softcap = softcap,
                         .peaks = sums + some.begin,
                         .totals = sums + block_size() + some.begin,
                         .scratch = scratch};
      FindRuns(run, block, range, part.runs);
      kernel(part);
    };
    const FloatKernels& kernels = run.machine.floats;
    call(is_few ? kernels.attend_few : kernels.attend_many, {0, count}, seen);
    // A value that is not finite may have come from a row that only other queries see. Such a query is redone alone.
    for (int64_t i = 0; !is_few && i < count; ++i) {
      float sum = 0;
      kernels.reduce(Op::kReduceSum, {attending[i].result, 1, width}, width, 1, 1, &sum);
      if (std::isfinite(sum)) continue;
      call(kernels.attend_few, {i, i + 1}, Overlap(seen, {attending[i].first, attending[i].last + int64_t{1}}));
    }
  }

  void MarkIfHidden(float total, float* result) const {
    if (total == 0) std::fill_n(result, width, zero_if_hidden ? 0 : NAN);
  }

  // Mixes the results of a block's parts by their shares of the softmax's sum.
  void Join(const Run& run, const QueryBlock& block, const float* partial, int64_t parts) const {
    for (int64_t i = 0; i < block.queries.size(); ++i) {
      const auto at = [&](int64_t part) { return partial + part * partial_floats() + i; };
      float peak = *at(0), total = 0, shares[kWantedTasks];
      for (int64_t part = 1; part < parts; ++part) peak = std::max(peak, *at(part));
      for (int64_t part = 0; part < parts; ++part) {
        total += shares[part] = at(part)[block_size()] * std::exp(*at(part) - peak);
      }
      for (int64_t part = 0; part < parts; ++part) shares[part] /= total;
      float* result = QueryAt(run, block, block.queries.begin + i).result;
      std::fill_n(result, width, 0);
      run.machine.floats.add_rows(shares, partial + 2 * block_size() + i * width, partial_floats(), parts, result,
                                  width);
      MarkIfHidden(total, result);
    }
  }

  void AttendWhole(const Run& run, const QueryBlock& block, float* scratch) const {
    float sums[2 * kAttendingQueries];
    Attend(run, block, Seen(run, block), sums, nullptr, scratch);
    for (int64_t i = 0; i < block.queries.size(); ++i) {
      const float total = sums[block_size() + i];
      if (total == 0) MarkIfHidden(total, QueryAt(run, block, block.queries.begin + i).result);
    }
  }

  void operator()(const Run& run) const {
    int64_t parts = 1;
    for (int64_t i = 0; partials && i < blocks(); ++i) {
      parts = std::clamp(Seen(run, BlockAt(i)).size() / kLeastPartKeys, parts, most_parts());
    }
    if (parts == 1) {
      return run.team.For(blocks(), [&](int64_t i, Worker& worker) { AttendWhole(run, BlockAt(i), worker.Scratch()); });
    }
    run.team.For(blocks() * parts, [&](int64_t task, Worker& worker) {
      const QueryBlock block = BlockAt(task / parts);
      const IndexRange seen = Seen(run, block), share = Share(seen.size(), parts, task % parts, 32);
      float* partial = run.Get(partials) + task * partial_floats();
      Attend(run, block, {seen.begin + share.begin, seen.begin + share.end}, partial, partial + 2 * block_size(),
             worker.Scratch());
    });
    run.team.ForRanges(blocks(), parts * partial_floats(), [&](IndexRange some, Worker&) {
      for (int64_t i = some.begin; i < some.end; ++i) {
        Join(run, BlockAt(i), run.Get(partials) + i * parts * partial_floats(), parts);
      }
    });
  }
};

void EmitCachedAttention(Value node, PlanBuilder& builder) {
  const AttentionOperands in = AttentionOperandsOf(node);
  const auto read = [&](Value value) { return value ? HeadRows(builder.Read(value, Layout::kInner)) : HeadRows(); };
  const int64_t groups = in.cached_keys.dim(1), group_heads = node.dim(1) / groups, positions = node.dim(2);
  // A query in each lane pays once the lanes are more than half full. For one position it must also make up for the
  // prefetching of `attend_few`.
  const bool is_few = positions == 1 ? group_heads < 16 : 2 * positions * group_heads <= builder.machine().floats.lanes;
  CachedAttentionStep step{.queries = read(in.queries),
                           .keys = read(in.keys),
                           .values = read(in.values),
                           .cached_keys = builder.ReadDense(in.cached_keys),
                           .cached_values = builder.ReadDense(in.cached_values),
                           .extents = builder.ReadDense(in.extents),
                           .starts = builder.ReadDense(in.starts),
                           .spans = builder.ReadDense(in.spans),
                           .bias = builder.ReadDense(in.bias),
                           .bias_shape = in.bias ? in.bias.shape() : Shape(),
                           .batches = node.dim(0),
                           .groups = groups,
                           .group_heads = group_heads,
                           .positions = positions,
                           .depth = in.queries.dim(3),
                           .width = node.dim(3),
                           .capacity = in.cached_keys.dim(2),
                           .added = in.keys ? in.keys.dim(2) : 0,
                           .scale = static_cast<float>(in.scale),
                           .softcap = static_cast<float>(in.softcap),
                           .zero_if_hidden = in.zero_if_hidden,
                           .is_few = is_few};
  step.output = HeadRows(builder.Write(node, Layout::kInner));
  if (step.most_parts() > 1 && step.capacity + step.added >= 2 * kLeastPartKeys) {
    step.partials = builder.Temporary(sizeof(float), {step.blocks(), step.most_parts(), step.partial_floats()}).at;
  }
  const size_t scratch = kAttendingQueries * (2 * kAttendedKeys + step.depth + step.width) * sizeof(float);
  builder.AddStep("cached_attention", std::move(step), scratch);
}

}  // namespace

Emit SelectCachedAttention(Value node, Selection&) {
  if (!node.is(Op::kAttention)) return nullptr;
  return [node](PlanBuilder& builder) { EmitCachedAttention(node, builder); };
}

}  // namespace hb::cpu
