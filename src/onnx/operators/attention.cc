// The attention operators of the ONNX standard, and rotary embeddings.
#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"
#include "onnx/operators/heads.h"
#include "onnx/operators/repeat.h"

namespace hb::onnx {
namespace {

// An input as [batch, heads, positions, features]. One of rank 3 is split into as many heads as the attribute `count`
// says.
Value WithHeads(Import& op, size_t input, std::string_view count) {
  Value x = op.Input(input);
  RequireRank(x, 3, 4);
  if (x.rank() == 3) return SplitHeads(x, op.Int(count));
  Require(op.Int(count, x.dim(1)) == x.dim(1), "{} does not fit the shape {}", count, ToString(x.shape()));
  return x;
}

// The input nonpad_kv_seqlen, shaped to broadcast over the scores.
Value FilledKeys(Import& op) { return Reshape(Cast(op.Input(6), DType::kInt32), {op.RawInput(0).dim(0), 1, 1, 1}); }

// Combines all that can mask keys: the mask input, the sequence lengths, causality and the window.
Scoring AttentionMasking(Import& op, Value queries, int64_t keys) {
  const int64_t length = queries.dim(2), past = op.HasInput(4) ? op.RawInput(4).dim(2) : 0;
  Value bias, visible, places = Ramp(op.graph(), length, 0, 2) + past;
  if (Value mask = op.Optional(3)) {
    const bool is_bool = mask.dtype() == DType::kBool;
    if (mask.rank() == 0) mask = BroadcastTo(mask, {keys});
    if (!is_bool) mask = Cast(mask, queries.dtype());
    Require(mask.dim(-1) <= keys, "a mask of {} is too long for {} keys", mask.dim(-1), keys);
    (is_bool ? visible : bias) = PadAxis(mask, -1, 0, keys - mask.dim(-1), is_bool ? 0 : -kInfinity);
  }
  Value filled = op.HasInput(6) ? FilledKeys(op) : Value();
  if (filled) {
    Require(!op.HasInput(4), "nonpad_kv_seqlen cannot be used with past_key");
    places = places + (filled - length);
  }
  const int64_t left = op.Int("left_window_size", -1), ahead = op.Int("right_window_size", -1);
  const int64_t right = op.Flag("is_causal") ? 0 : ahead;
  Scoring scoring{.may_hide_all = op.HasInput(3) || filled || left >= 0};
  if ((left >= 0 || right >= 0 || op.decoding()) && PrefersKeyRange(op, queries)) {
    scoring.range = RangeAround(places, left, right);
    if (filled) scoring.range.last = right >= 0 ? Min(scoring.range.last, filled - 1) : filled - 1;
  } else {
    if (filled) scoring.used = Less(Arange(op.graph(), keys), filled);
    visible = Both(Both(visible, scoring.used), WindowMask(places, keys, left, right));
  }
  scoring.bias = ApplyMask(bias, visible, queries.dtype());
  return scoring;
}

Values Attention(Import& op) {
  op.Ignore("softmax_precision");  // Softmax keeps its sums as wide as the backend can.
  Value queries = WithHeads(op, 0, "q_num_heads"), keys = WithHeads(op, 1, "kv_num_heads");
  Value values = WithHeads(op, 2, "kv_num_heads");
  if (op.HasInput(4) || op.HasInput(5)) {
    keys = op.Append(4, keys);
    values = op.Append(5, values);
  }
  Scoring scoring = AttentionMasking(op, queries, keys.dim(2));
  scoring.scale = ScaleOrUsual(op.Real("scale", 0), queries);
  scoring.softcap = op.Real("softcap", 0);
  const Attended steps = Attend(op, queries, keys, values, scoring);
  const Values stages{steps.product, steps.capped, steps.scores, steps.weights};
  const int64_t stage = op.Int("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) Refuse("qk_matmul_output_mode cannot be {}", stage);
  Value y = Cast(steps.result, queries.dtype());
  return {op.RawInput(0).rank() == 3 ? MergeHeads(y) : y, keys, values, stages[stage]};
}

// Applies a rotary embedding to `x`, which is [batch, heads, positions, features] or [batch, positions, heads *
// features]. The cosines and sines are [batch, positions, pairs].
Value RotateHeads(Import& op, Value x, int64_t features, Value cosines, Value sines) {
  const int64_t turned = op.Int("rotary_embedding_dim", 0), pairs = (turned > 0 ? turned : features) / 2;
  const auto fitted = [&](Decoding::Role role, Value angles) {
    RequireRank(angles, 3);
    return op.FromHost(role, Unsqueeze(Slice(angles, 2, 0, pairs), x.rank() == 4 ? 1 : 2));
  };
  Require(features > 0 && x.dim(-1) % features == 0, "{} features do not make heads of {}", x.dim(-1), features);
  Value split = x.rank() == 4 ? x : Reshape(x, {x.dim(0), x.dim(1), x.dim(2) / features, features});
  return Reshape(ApplyRope(split, fitted(Decoding::Role::kCosines, cosines), fitted(Decoding::Role::kSines, sines),
                           op.Flag("interleaved")),
                 x.shape());
}

Value RotaryEmbedding(Import& op) {
  Value x = op.Input(0);
  RequireRank(x, 3, 4);
  op.Ignore("num_heads");  // At rank 4, the shape gives the number of heads.
  const int64_t features = x.rank() == 4 ? x.dim(3) : x.dim(2) / Size(op.Int("num_heads"), 1, "num_heads");
  const auto angles = [&](size_t i) { return op.HasInput(3) ? LookUp(op.Input(i), op.Input(3)) : op.Input(i); };
  return RotateHeads(op, x, features, angles(1), angles(2));
}

void CheckContribRotaryEmbedding(Import& op) {
  if (op.Flag("is_packed_batching")) Refuse(RefusalKind::kUnsupportedFeature, "is_packed_batching is not supported");
  if (op.Real("scale", 1) != 1) Refuse(RefusalKind::kUnsupportedFeature, "a scale other than 1 is not supported");
}

Value ContribRotaryEmbedding(Import& op) {
  Value x = op.Input(0), places = op.Input(1);
  RequireRank(x, 3, 4);
  if (places.rank() < 2) {
    places = Reshape(places, {1, 1}) + Cast(Ramp(op.graph(), x.dim(-2), 1, 2), places.dtype());
  }
  const int64_t heads = op.Int("num_heads", 0);
  const int64_t features = x.rank() == 4 ? x.dim(3) : heads > 0 ? x.dim(2) / heads : 2 * op.RawInput(2).dim(1);
  const auto angles = [&](Value table) {
    RequireRank(table, 2);
    // A table may be wider than rotary_embedding_dim needs. ONNX Runtime then reads its memory as rows of the narrower
    // width, and so do we.
    const int64_t rows = table.dim(0), pairs = op.Int("rotary_embedding_dim", 0) / 2;
    if (pairs > 0 && pairs < table.dim(1)) {
      table = Reshape(Slice(Reshape(table, {table.count()}), 0, 0, rows * pairs), {rows, pairs});
    }
    return LookUp(table, places);
  };
  return RotateHeads(op, x, features, angles(op.Input(2)), angles(op.Input(3)));
}

void CheckLinearAttention(Import& op) {
  if (op.Int("state_window", 0) || op.Int("v_num_heads", 0))
    Refuse(RefusalKind::kUnsupportedFeature, "state_window and v_num_heads are not supported");
}

// The state is [batch, heads, key features, value features], and takes in one token at a time.
Values LinearAttention(Import& op) {
  op.Ignore("chunk_size");  // This is only a hint for speed.
  const int rule = op.Choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const int64_t heads = Size(op.Int("kv_num_heads"), 1, "kv_num_heads");
  const auto wide = [&](size_t i) { return Cast(op.Input(i), DType::kFloat32); };
  Value queries = SplitHeads(wide(0), op.Int("q_num_heads")), values = SplitHeads(wide(2), heads);
  Require(queries.dim(3) > 0, "the heads have no features");
  Value keys = RepeatHeads(SplitHeads(wide(1), wide(1).dim(-1) / queries.dim(3)), heads);
  queries = RepeatHeads(queries * ScaleOrUsual(op.Real("scale", 0), queries), std::max(queries.dim(1), heads));
  Value decay = rule <= 1 ? SplitHeads(Exp(wide(4)), heads) : Value();
  Value rate = rule == 0 || rule == 2 ? SplitHeads(wide(5), wide(5).dim(-1)) : Value();
  const Shape shape{queries.dim(0), heads, keys.dim(3), values.dim(3)};
  Value state = op.HasInput(3) ? wide(3) : Full(op.graph(), {DType::kFloat32, shape}, 0);
  RequireShape(state, shape);
  Repetition tokens{.most_rounds = queries.dim(2), .states = {state}, .stacked = {{2}}};
  for (Value x : {queries, keys, values, decay, rate}) {
    if (!x) continue;
    Require(x.dim(2) == tokens.most_rounds, "its inputs have {} and {} tokens", tokens.most_rounds, x.dim(2));
    tokens.scanned.emplace_back(x, RoundAxis{2});
  }
  tokens.round = [&](Value, const Values& token) {
    const auto row = [](Value x) { return Unsqueeze(x, 2); };
    const auto column = [](Value x) { return Unsqueeze(x, 3); };
    Value memory = decay ? token[0] * column(token[4]) : token[0], query = token[1], key = token[2],
          value = row(token[3]);
    memory = memory + column(key) * (rate ? (value - MatMul(row(key), memory)) * row(token.back()) : value);
    Value read = MatMul(Reshape(query, {shape[0], heads, query.dim(1) / heads, shape[2]}), memory);
    return RoundResult{{memory, Reshape(read, {shape[0], query.dim(1), shape[3]})}};
  };
  const Values results =
      tokens.most_rounds > 0
          ? Repeat(op, tokens)
          : Values{state, Full(op.graph(), {DType::kFloat32, {shape[0], queries.dim(1), 0, shape[3]}}, 0)};
  return {Cast(MergeHeads(results[1]), op.RawInput(0).dtype()),
          Cast(results[0], op.RawInput(op.HasInput(3) ? 3 : 0).dtype())};
}

}  // namespace

Rows AttentionRows() {
  return {
      {"Attention", 23, Attention},
      {"LinearAttention", 27, LinearAttention, {}, "", CheckLinearAttention},
      {"RotaryEmbedding", 23, RotaryEmbedding},
      {"com.microsoft.LinearAttention", 1, LinearAttention, {}, "no `state_window`", CheckLinearAttention},
      {"com.microsoft.RotaryEmbedding",
       1,
       ContribRotaryEmbedding,
       {},
       "no packed batches",
       CheckContribRotaryEmbedding},
  };
}

}  // namespace hb::onnx
