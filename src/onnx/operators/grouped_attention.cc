// GroupQueryAttention: attention over a cache that each sequence of the batch fills to a length of its own.
#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"
#include "onnx/operators/heads.h"

namespace hb::onnx {
namespace {

enum GroupedInput : size_t {
  kPastKeys = 3,
  kPastValues = 4,
  kLastPositions = 5,
  kTotalLength = 6,
  kCosines = 7,
  kSines = 8,
  kPositionIds = 9,
  kScoreBias = 10,
  kSinks = 11,
  kQueryNorm = 14,
  kQueryLengths = 16,
};
enum ScoresOutput : int { kNoScores, kBeforeSoftmax, kAfterSoftmax };

void CheckGroupQueryAttention(Import& op) {
  if (op.Flag("sliding_window_cache") &&
      (op.Int("local_window_size", -1) < 1 || !op.HasInput(kPastKeys) || op.HasInput(kScoreBias) ||
       op.HasInput(kQueryLengths) || op.Wants(3) || !op.Flag("causal", true))) {
    Refuse(RefusalKind::kUnsupportedFeature,
           "sliding_window_cache needs a causal window and a past, and is not supported with a bias, query_seqlens or "
           "the scores");
  }
  if (op.Text("k_quant_type", "NONE") != "NONE" || op.Text("v_quant_type", "NONE") != "NONE") {
    Refuse(RefusalKind::kUnsupportedFeature, "a quantised cache is not supported");
  }
  op.Ignore("kv_cache_bit_width");
  if (op.Int("local_window_size", -1) == 0)
    Refuse(RefusalKind::kUnsupportedFeature, "a local_window_size of 0 is not supported");
  const int64_t scores = op.Int("qk_output", kNoScores);
  if (op.Wants(3) && scores != kBeforeSoftmax && scores != kAfterSoftmax) {
    Refuse(RefusalKind::kUnsupportedFeature, "its output 3 is not supported with qk_output={}", scores);
  }
}

// The queries and the new keys and values, split into heads. The keys and values are empty in a layer that reads
// another layer's cache.
Values GroupedOperands(Import& op) {
  const int64_t heads = Size(op.Int("num_heads"), 1, "num_heads"),
                shared = Size(op.Int("kv_num_heads"), 1, "kv_num_heads");
  Values parts{op.Input(0), op.Optional(1), op.Optional(2)};
  if (!parts[1]) {
    Value packed = parts[0];
    const int64_t features = packed.dim(-1) / (heads + 2 * shared);
    const Ints bounds{0, heads * features, (heads + shared) * features, packed.dim(-1)};
    for (int i = 0; i < 3; ++i) parts[i] = Slice(packed, -1, bounds[i], bounds[i + 1]);
  }
  Require(!!parts[2], "it has keys but no values");
  for (int i = 0; i < 3; ++i) parts[i] = SplitHeads(parts[i], i == 0 ? heads : shared);
  const auto usual = static_cast<float>(op.Real("qk_norm_epsilon", 1e-6f));
  for (int i = 0; i < 2; ++i) {
    const double epsilon = op.Real(i == 0 ? "q_norm_epsilon" : "k_norm_epsilon", usual);
    if (op.HasInput(kQueryNorm + i))
      parts[i] = Normalize(Op::kRmsNorm, parts[i], op.Input(kQueryNorm + i), {}, 3, epsilon);
  }
  return parts;
}

// Where the tokens of one call lie in their sequences. The counts and positions are int32.
struct QueryChunk {
  int64_t length;  // of the queries, with their padding
  int64_t total;   // no sequence has more keys
  Value filled;    // [batch, 1]: how many keys each sequence has after the call
  Value places;    // [batch or 1, length]: the position of each query
  // Whether this is a first prompt, which ignores the past and may be padded at its end. It is a constant unless the
  // total length depends on the data.
  Value is_first;

  bool MustBeFirst() const { return KnownNumber(is_first) == 1; }
  bool MayBeFirst() const { return KnownNumber(is_first) != 0; }
};

// The most keys that a sequence may have, which sets the size of the new cache. That is the total length, unless it
// depends on the data: the model must then declare the cache's size, which serves as a bound.
int64_t MostKeys(Import& op) {
  const bool is_data = !AsConstant(op.Input(kTotalLength));
  // Neither a decoder's graph nor a windowed cache depends on the length, so any will do that is not a first prompt's.
  if (is_data && (op.decoding() || op.Flag("sliding_window_cache")))
    return op.RawInput(kPastKeys).dim(2) + op.RawInput(0).dim(1);
  const auto declared = is_data && op.Wants(1) && !op.Wants(3) ? StaticType(op.OutputInfo(1)) : std::nullopt;
  return Size(declared && declared->rank() == 4 ? declared->shape[2] : op.ConstantInt(kTotalLength), 0,
              "total_sequence_length");
}

QueryChunk ReadChunk(Import& op, Value queries) {
  const int64_t batch = queries.dim(0), length = queries.dim(2), total = MostKeys(op);
  Require(total >= length, "{} queries do not fit a total of {}", length, total);
  QueryChunk chunk{length, total, Reshape(op.Input(kLastPositions), {batch, 1}) + 1, Ramp(op.graph(), length, 1, 2)};
  if (op.HasInput(kQueryLengths)) {
    chunk.is_first = IntTensor(op.graph(), {}, {0}, DType::kBool);
    chunk.places = chunk.places + (chunk.filled - Reshape(op.Input(kQueryLengths), {batch, 1}));
  } else if (total == length) {
    chunk.is_first = IntTensor(op.graph(), {}, {1}, DType::kBool);
  } else {
    chunk.is_first = Equal(Reshape(op.Input(kTotalLength), {}), length);
    chunk.places = chunk.places + Max(chunk.filled - length, 0);
  }
  return chunk;
}

// The row of the rotary tables for each token.
Value RotaryPositions(Import& op, const QueryChunk& chunk) {
  Value positions = chunk.places;
  if (op.HasInput(kPositionIds)) {
    Value ids = Cast(Reshape(op.Input(kPositionIds), {op.RawInput(kPositionIds).count()}), DType::kInt32);
    Value from_first = Slice(ids, 0, 0, 1) + Ramp(op.graph(), chunk.length, 1, 2);
    if (chunk.MustBeFirst()) return from_first;
    // ONNX Runtime reads as many ids as it needs from the front of the tensor, whatever its shape.
    const int64_t batch = chunk.filled.dim(0);
    positions = Reshape(Slice(ids, 0, 0, batch * chunk.length), {batch, chunk.length});
    if (chunk.MayBeFirst()) positions = Select(chunk.is_first, from_first, positions);
  }
  // The positions of padding tokens may lie beyond the end of the tables, so they read row 0.
  return op.HasInput(kQueryLengths) ? Select(Less(chunk.places, chunk.filled), positions, 0) : positions;
}

// A cache's unused rows may hold NaN, which neither a mask nor a weight of zero would keep out of the result. This
// zeroes each sequence's rows from `count`, which is [batch, 1], on. The NPU compares a row much faster than a column,
// so the flags are computed as a row and then reshaped.
Value ClearRowsFrom(Value rows, Value count) {
  return Select(Reshape(Less(Arange(rows.graph(), rows.dim(2)), count), {count.dim(0), 1, rows.dim(2), 1}), rows, 0);
}

// The first `size` rows of the new cache, from the old cache and the added rows. Unused rows are cleared only for our
// CPU backend: on the NPU that would cost more than the attention.
Value Append(Import& op, const QueryChunk& chunk, Value past, Value added, int64_t size) {
  if (added.dim(2) > 0 && (chunk.MustBeFirst() || !past)) return PadAxis(added, 2, 0, size - chunk.length);
  Require(past && past.rank() == 4, "it has neither new keys and values nor a cache");
  Value rows = PadAxis(past, 2, 0, size - past.dim(2));
  if (added.dim(2) == 1 && op.dialect() == Dialect::kOwnCpu) {
    // With a Select in place of a scatter, one pass both writes the row and clears the unused ones. The Gather is there
    // to raise an error for a position beyond the cache.
    Value row = Arange(op.graph(), size), place = Gather(row, chunk.places, 0);
    RequireShape(added, With(rows.shape(), 2, 1));
    rows = Select(Equal(Along(row, 2, 4), Along(place, 0, 4)), added, rows);
  } else if (added.dim(2) > 0) {
    rows = WriteAlong(rows, added, chunk.places, 2);
  }
  if (op.dialect() != Dialect::kOwnCpu) return rows;
  // ONNX Runtime keeps the padding of a first prompt.
  return ClearRowsFrom(rows, chunk.MayBeFirst() ? Max(chunk.filled, added.dim(2)) : chunk.filled);
}

// A windowed cache holds only the latest rows, at its front, and evicts as many at once as it has to spare beyond the
// window, plus one. This makes the chunk count from the oldest row that is held, in a cache with room for the new rows.
// It returns how many rows each sequence evicts afterwards, as [batch, 1].
Value CountFromOldestRow(Import& op, QueryChunk& chunk) {
  const int64_t capacity = op.RawInput(kPastKeys).dim(2), window = op.Int("local_window_size");
  const bool is_sample = op.decoding() && op.decoding()->needs_attention;
  Require(capacity >= window || is_sample, "a cache of {} rows cannot hold a window of {}", capacity, window);
  const int64_t step = std::max<int64_t>(capacity - window + 1, 1);
  const auto evicted_by = [&](Value length) { return (Max(length - capacity, 0) + (step - 1)) / step * step; };
  const Value before = evicted_by(Slice(chunk.places, 1, 0, 1)), after = evicted_by(chunk.filled);
  chunk.places = chunk.places - before;
  chunk.filled = chunk.filled - before;
  chunk.total = capacity + chunk.length;
  return after - before;
}

// `count` rows of each sequence, from its row `first` on. Those beyond the end repeat the last.
Value RowsFrom(Value rows, Value first, int64_t count) {
  const int64_t batch = rows.dim(0), heads = rows.dim(1), size = rows.dim(2);
  const Value places = Unsqueeze(Min(first + Ramp(rows.graph(), count, 1, 2), size - 1), 1);
  const Value lines = Reshape(Arange(rows.graph(), batch * heads) * size, {batch, heads, 1}) + places;
  return Gather(Reshape(rows, {batch * heads * size, rows.dim(3)}), lines, 0);
}

Values GroupQueryAttention(Import& op) {
  Values parts = GroupedOperands(op);
  QueryChunk chunk = ReadChunk(op, parts[0]);
  const int64_t added = parts[1].dim(2);
  if (op.decoding() && (added == 0 || op.HasInput(kQueryLengths)))
    Refuse("it adds no rows to its cache, or another number for each sequence");
  Require(added == chunk.length || added == 0, "{} queries do not fit {} keys", chunk.length, added);
  const bool interleaved = op.Flag("rotary_interleaved");
  if (op.Flag("do_rotary")) {
    Value positions = RotaryPositions(op, chunk);
    const auto angles = [&](size_t table, Decoding::Role role) {
      const Value rows = Unsqueeze(LookUp(op.Input(table), positions), 1);
      return op.decoding() ? op.FromHost(role, BroadcastTo(rows, With(rows.shape(), 0, parts[0].dim(0)))) : rows;
    };
    Value cosines = angles(kCosines, Decoding::Role::kCosines), sines = angles(kSines, Decoding::Role::kSines);
    for (int i = 0; i < (added > 0 ? 2 : 1); ++i) parts[i] = ApplyRope(parts[i], cosines, sines, interleaved);
  }

  Values outputs(4);
  const Value evicted = op.Flag("sliding_window_cache") ? CountFromOldestRow(op, chunk) : Value();
  if (evicted && added == 0) Refuse(RefusalKind::kUnsupportedFeature, "a windowed cache needs new keys and values");
  if (evicted) op.FromHost(Decoding::Role::kEvicted, evicted);
  if (op.decoding()) op.FromHost(Decoding::Role::kStarts, Slice(chunk.places, 1, 0, 1));
  for (int i = 1; i < 3; ++i) {
    const int64_t total = chunk.total;
    if (op.decoding()) {
      outputs[i] = parts[i] = op.Append(i == 1 ? kPastKeys : kPastValues, parts[i]);
      continue;
    }
    Value past = op.Optional(i == 1 ? kPastKeys : kPastValues);
    const int64_t capacity = std::max(past ? past.dim(2) : 0, total);
    // The padding of a chunk is written too, and may reach beyond the total length.
    const int64_t size = op.HasInput(kQueryLengths) ? std::min(capacity, total + chunk.length) : total;
    Value rows = Append(op, chunk, past, parts[i], size);
    outputs[i] = evicted ? RowsFrom(rows, evicted, past.dim(2)) : PadAxis(rows, 2, 0, capacity - size);
    parts[i] = Slice(rows, 2, 0, total);
    if (op.dialect() == Dialect::kOwnCpu && chunk.MayBeFirst() && added > 1)
      parts[i] = ClearRowsFrom(parts[i], chunk.filled);
  }
  const int64_t total = parts[1].dim(2);
  // Other backends keep unused rows out of the result by clearing only the values, and replacing the scores of unused
  // keys. A single sequence whose keys add up to the total length has no unused rows, and needs neither.
  const int64_t held = op.HasInput(kPastKeys) && !chunk.MustBeFirst() ? op.RawInput(kPastKeys).dim(2) : 0;
  const bool uses_all =
      parts[0].dim(0) == 1 && added > 0 && held + added == total && !op.HasInput(kQueryLengths) && !evicted;
  const bool selects = op.dialect() != Dialect::kOwnCpu && !uses_all && !op.decoding();
  if (selects) parts[2] = ClearRowsFrom(parts[2], chunk.filled);

  const double softcap = op.Real("softcap", 0);
  const bool smooth = op.Int("smooth_softmax", 0) == 1;
  Value sinks = smooth && !op.HasInput(kSinks) ? Scalar(parts[0], 0) : op.Optional(kSinks);
  const auto column = [](Value x) { return Reshape(x, {x.dim(0), 1, x.dim(1), 1}); };
  Value last = column(op.Flag("causal", true) ? Min(chunk.places, chunk.filled - 1) : chunk.filled - 1);
  Value first, fully_masked, bias = op.Optional(kScoreBias);
  if (const int64_t window = op.Int("local_window_size", -1); window > 0 && (window < total || op.decoding())) {
    // The window of a first prompt's padding is unspecified. ONNX Runtime has two kernels: the one for plain attention
    // lets it slide off the sequence, which gives zeros, and the other keeps it at the last key.
    const bool is_plain = parts[0].dtype() == DType::kFloat32 && softcap <= 0 && !sinks && !op.Wants(3);
    first = RangeAround(is_plain ? column(chunk.places) : last, window - 1, -1).first;
    if (is_plain && chunk.MayBeFirst() && window < chunk.length && !op.decoding()) {
      fully_masked = column(GreaterEqual(chunk.places - (window - 1), chunk.filled));
    }
  }
  const bool has_range = PrefersKeyRange(op, parts[0]) && !sinks;
  Value key = Arange(op.graph(), total);
  Value visible = has_range ? Value() : Both(LessEqual(key, last), first ? GreaterEqual(key, first) : Value());
  if (bias) bias = PadAxis(bias, -1, 0, total - bias.dim(-1));
  const Attended attended = Attend(op, parts[0], parts[1], parts[2],
                                   {.scale = ScaleOrUsual(op.Real("scale", 0), parts[0]),
                                    .softcap = softcap,
                                    .bias = selects && !bias ? Value() : ApplyMask(bias, visible, parts[0].dtype()),
                                    .used = selects ? visible : Value(),
                                    .sinks = sinks,
                                    .may_hide_all = bias || (first && op.decoding()),
                                    .fully_masked = fully_masked,
                                    .range = has_range ? KeyRange{first, last} : KeyRange()});
  outputs[0] = MergeHeads(attended.result);
  if (op.Wants(3)) {
    outputs[3] = op.Int("qk_output") == kAfterSoftmax ? attended.weights : Select(visible, attended.scores, 0);
  }
  return outputs;
}

}  // namespace

Rows GroupedAttentionRows() {
  return {{"com.microsoft.GroupQueryAttention",
           1,
           GroupQueryAttention,
           {kTotalLength},
           "no quantised cache",
           CheckGroupQueryAttention}};
}

}  // namespace hb::onnx
