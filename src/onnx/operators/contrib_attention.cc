// The attention operators that ONNX Runtime's transformer optimizer and model builder write.
#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"
#include "onnx/operators/heads.h"
#include "onnx/operators/quantization.h"

namespace hb::onnx {
namespace {

// Turns a mask input into a flag for each key. The mask has such flags already, or gives where each sequence ends and,
// perhaps, where it starts. The form with 3 * batch + 2 numbers has running totals after the ends, which are redundant.
Value VisibleKeys(Value mask, int64_t batch, int64_t keys) {
  if (mask.rank() == 2) return Greater(Reshape(mask, {mask.dim(0), 1, 1, mask.dim(1)}), 0);
  if (mask.rank() == 3) return Greater(Unsqueeze(mask, 1), 0);
  if (mask.rank() != 1) Refuse(RefusalKind::kUnsupportedFeature, "a mask of rank {} is not supported", mask.rank());
  const int64_t count = mask.count();
  Require(count == batch || count == 2 * batch || count == 3 * batch + 2, "{} lengths do not fit a batch of {}", count,
          batch);
  Value key = Arange(mask.graph(), keys);
  Value visible = Less(key, Along(Slice(mask, 0, 0, batch), 0, 4));
  if (count != 2 * batch) return visible;
  return And(visible, GreaterEqual(key, Along(Slice(mask, 0, batch, 2 * batch), 0, 4)));
}

Attended AttendMasked(Import& op, Value queries, Value keys, Value values, int64_t past, Value mask, Value bias) {
  const double filter = op.Real("mask_filter_value", -10000);
  // A mask with one flag for all the keys cannot change a softmax, but in fp16 adding the filter value would swamp the
  // scores. So such a mask is dropped.
  if (mask && mask.rank() == 2 && mask.dim(1) == 1 && keys.dim(2) > 1) mask = {};
  if (mask) bias = Plus(bias, Select(VisibleKeys(mask, queries.dim(0), keys.dim(2)), Scalar(queries, 0), filter));
  Scoring scoring{.scale = ScaleOrUsual(op.Real("scale", 0), queries), .bias = bias};
  if (op.Flag("unidirectional") && queries.dim(2) > 1) {
    Value places = Ramp(op.graph(), queries.dim(2), 0, 2) + past;
    if (PrefersKeyRange(op, queries)) {
      scoring.range.last = places;
    } else {
      scoring.bias = ApplyMask(bias, WindowMask(places, keys.dim(2), -1, 0), queries.dtype());
    }
  }
  return Attend(op, queries, keys, values, scoring);
}

template <size_t kMask>
void CheckSelfAttention(Import& op) {
  if (op.Flag("do_rotary")) Refuse(RefusalKind::kUnsupportedFeature, "do_rotary is not supported");
  if (op.Flag("past_present_share_buffer"))
    Refuse(RefusalKind::kUnsupportedFeature, "past_present_share_buffer is not supported");
  if (op.HasInput(kMask) && op.InputInfo(kMask).dims && op.InputInfo(kMask).dims->size() == 4) {
    Refuse(RefusalKind::kUnsupportedFeature, "a mask of rank 4 is not supported");
  }
}

// One matrix holds the weights of queries, keys and values, and one tensor the past keys and values.
Values SelfAttention(Import& op, Value x, Value weights, Value mask, Value past, Value bias) {
  op.Ignore("rotary_embedding_dim");
  RequireRank(weights, 2);
  Values parts;
  int64_t begin = 0;
  for (int64_t size : Sizes(op.List("qkv_hidden_sizes", Ints(3, weights.dim(1) / 3)), 3, 1, "qkv_hidden_sizes")) {
    Value offsets = op.HasInput(2) ? Slice(op.Input(2), 0, begin, begin + size) : Value();
    parts.push_back(SplitHeads(Project(x, Slice(weights, 1, begin, begin + size), offsets), op.Int("num_heads")));
    begin += size;
  }
  Require(begin == weights.dim(1), "the weights have {} columns, not {}", weights.dim(1), begin);
  for (int i = 1; past && i < 3; ++i) parts[i] = Concat({Take(past, 0, i - 1), parts[i]}, 2);
  Value y = AttendMasked(op, parts[0], parts[1], parts[2], past ? past.dim(3) : 0, mask, bias).result;
  return {MergeHeads(y), op.Wants(1) ? Stack({parts[1], parts[2]}, 0) : Value()};
}

Values PackedAttention(Import& op) {
  return SelfAttention(op, op.Input(0), op.Input(1), op.Optional(3), op.Optional(4), op.Optional(5));
}

Values QuantizedAttention(Import& op) {
  Value x = DequantizeWith(op.RawInput(0), {op.Input(3), op.Optional(6)});
  Value weights = Folded(DequantizeWith(op.RawInput(1), {op.Input(4), op.Optional(7), 1}));
  return SelfAttention(op, x, weights, op.Optional(5), op.Optional(8), {});
}

void CheckMultiHeadAttention(Import& op) {
  if (op.HasInput(8) || op.HasInput(9))
    Refuse(RefusalKind::kUnsupportedFeature, "a shared cache buffer and cache_indirection are not supported");
}

Values MultiHeadAttention(Import& op) {
  const int64_t heads = Size(op.Int("num_heads"), 1, "num_heads");
  Values parts{op.Input(0), op.Optional(1), op.Optional(2)};
  // A packed input is [batch, positions, heads, parts, features].
  for (int first = 0; first < 2; ++first) {
    Value packed = parts[first];
    for (int i = first; packed && packed.rank() == 5 && i < 3; ++i) {
      parts[i] = Reshape(Take(packed, 3, i - first), {packed.dim(0), packed.dim(1), heads * packed.dim(4)});
    }
  }
  Require(parts[1] && parts[2], "it has no keys or no values");
  for (int64_t begin = 0; Value & part : parts) {
    if (part.rank() == 4) continue;  // A cache of cross attention already holds its bias.
    if (op.HasInput(3)) part = part + Slice(op.Input(3), 0, begin, begin + part.dim(-1));
    begin += part.dim(-1);
    part = SplitHeads(part, heads);
  }
  for (int i = 1; op.HasInput(6) && i < 3; ++i) parts[i] = op.Append(5 + i, parts[i]);
  const int64_t past = op.HasInput(6) ? op.RawInput(6).dim(2) : 0;
  const Attended steps = AttendMasked(op, parts[0], parts[1], parts[2], past, op.Optional(4), op.Optional(5));
  return {MergeHeads(steps.result), parts[1], parts[2], steps.scores};
}

}  // namespace

Rows ContribAttentionRows() {
  return {
      {"com.microsoft.Attention",
       1,
       PackedAttention,
       {},
       "no `do_rotary`, shared cache buffer or mask of rank 4",
       CheckSelfAttention<3>},
      {"com.microsoft.MultiHeadAttention",
       1,
       MultiHeadAttention,
       {},
       "no shared cache buffer",
       CheckMultiHeadAttention},
      {"com.microsoft.QAttention", 1, QuantizedAttention, {}, "as Attention", CheckSelfAttention<5>},
  };
}

}  // namespace hb::onnx
