// The attention operators that ONNX Runtime's transformer optimiser and model builder write.
#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"
#include "onnx/operators/heads.h"
#include "onnx/operators/quantisation.h"

namespace hb::onnx {
namespace {

// The mask has a flag for each key, or gives where each sequence ends and, perhaps, where it starts.
Value VisibleKeys(Value mask, int64_t batch, int64_t keys) {
  if (mask.rank() == 2) return Greater(Reshape(mask, {mask.dim(0), 1, 1, mask.dim(1)}), 0);
  if (mask.rank() == 3) return Greater(Unsqueeze(mask, 1), 0);
  if (mask.rank() != 1) Refuse("a mask of rank {} is not supported", mask.rank());
  Require(mask.count() == batch || mask.count() == 2 * batch, "{} lengths do not fit a batch of {}", mask.count(),
          batch);
  Value key = Arange(mask.graph(), keys);
  Value visible = Less(key, Along(Slice(mask, 0, 0, batch), 0, 4));
  if (mask.count() == batch) return visible;
  return And(visible, GreaterEqual(key, Along(Slice(mask, 0, batch, 2 * batch), 0, 4)));
}

Attended AttendMasked(Import& op, Value queries, Value keys, Value values, int64_t past, Value mask, Value bias) {
  const double filter = op.Real("mask_filter_value", -10000);
  if (mask) bias = Plus(bias, Select(VisibleKeys(mask, queries.dim(0), keys.dim(2)), Scalar(queries, 0), filter));
  if (op.Flag("unidirectional") && queries.dim(2) > 1) {
    bias = Hide(bias, Within(Ramp(op.graph(), queries.dim(2), 0, 2) + past, keys.dim(2), -1, 0), queries.dtype());
  }
  return Attend(queries, keys, values, {.scale = ScaleOrUsual(op.Real("scale", 0), queries), .bias = bias});
}

// One matrix holds the weights of queries, keys and values, and one tensor the past keys and values.
Values SelfAttention(Import& op, Value x, Value weights, Value mask, Value past, Value bias) {
  if (op.Flag("do_rotary")) Refuse("do_rotary is not supported");
  if (op.Flag("past_present_share_buffer")) Refuse("past_present_share_buffer is not supported");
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

Values QuantisedAttention(Import& op) {
  Value x = Decode(op.Stored(0), {op.Input(3), op.Optional(6)});
  Value weights = Folded(Decode(op.Stored(1), {op.Input(4), op.Optional(7), 1}));
  return SelfAttention(op, x, weights, op.Optional(5), op.Optional(8), {});
}

Values MultiHeadAttention(Import& op) {
  if (op.HasInput(8) || op.HasInput(9)) Refuse("a shared cache buffer and cache_indirection are not supported");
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
  for (int i = 1; op.HasInput(6) && i < 3; ++i) parts[i] = Concat({op.Input(5 + i), parts[i]}, 2);
  const int64_t past = op.HasInput(6) ? op.Stored(6).dim(2) : 0;
  const Attended steps = AttendMasked(op, parts[0], parts[1], parts[2], past, op.Optional(4), op.Optional(5));
  return {MergeHeads(steps.result), parts[1], parts[2], steps.scores};
}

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
    if (op.HasInput(14 + i)) parts[i] = Normalize(Op::kRmsNorm, parts[i], op.Input(14 + i), {}, 3, epsilon);
  }
  return parts;
}

// The size of the new cache follows from this number. Where it is data, the model must declare that size.
int64_t TotalLength(Import& op) {
  const auto declared = op.Wants(1) && !AsConstant(op.Input(6)) ? StaticType(op.OutputInfo(1)) : std::nullopt;
  return Size(declared && declared->rank() == 4 ? declared->shape[2] : op.ConstantInt(6), 0, "total_sequence_length");
}

Values GroupQueryAttention(Import& op) {
  if (op.Flag("sliding_window_cache")) Refuse("sliding_window_cache is not supported");
  if (op.Text("k_quant_type", "NONE") != "NONE" || op.Text("v_quant_type", "NONE") != "NONE") {
    Refuse("a quantised cache is not supported");
  }
  op.Ignore("kv_cache_bit_width");
  Values parts = GroupedOperands(op);
  const int64_t batch = parts[0].dim(0), length = parts[0].dim(2), total = TotalLength(op);
  Require(parts[1].dim(2) == length && total >= length, "{} queries do not fit {} keys and a total of {}", length,
          parts[1].dim(2), total);
  Value filled = Reshape(op.Input(5), {batch, 1}) + 1, steps = Ramp(op.graph(), length, 1, 2), places = steps;
  const bool is_first = total == length && !op.HasInput(16);
  if (!is_first)
    places = steps + (op.HasInput(16) ? filled - Reshape(op.Input(16), {batch, 1}) : Max(filled - length, 0));

  const bool interleaved = op.Flag("rotary_interleaved");
  if (op.Flag("do_rotary")) {
    Value turns = op.HasInput(9) ? Cast(op.Input(9), DType::kInt32) : places;
    if (op.HasInput(9) && is_first) turns = Slice(Reshape(turns, {1, turns.count()}), 1, 0, 1) + steps;
    Value cosines = Unsqueeze(Gather(op.Input(7), turns, 0), 1), sines = Unsqueeze(Gather(op.Input(8), turns, 0), 1);
    for (int i = 0; i < 2; ++i) parts[i] = Rotate(parts[i], cosines, sines, interleaved);
  }
  for (int i = 1; i < 3; ++i) {
    Value past = op.Optional(2 + i);
    const int64_t held = past ? past.dim(2) : 0, capacity = std::max(held, total);
    parts[i] = is_first || held == 0 ? PadAxis(parts[i], 2, 0, capacity - length)
                                     : WriteAlong(PadAxis(past, 2, 0, capacity - held), parts[i], places, 2);
  }

  const int64_t window = op.Int("local_window_size", -1);
  const auto for_scores = [](Value x) { return Reshape(x, {x.dim(0), 1, x.dim(1), 1}); };
  Value last = op.Flag("causal", true) ? Min(places, filled - 1) : filled - 1;
  Value visible = Within(for_scores(last), total, window > 0 ? window - 1 : -1, 0), bias = op.Optional(10);
  if (bias) bias = PadAxis(bias, -1, 0, total - bias.dim(-1));
  const bool smooth = op.Int("smooth_softmax", 0) == 1;
  const Attended attended = Attend(parts[0], Slice(parts[1], 2, 0, total), Slice(parts[2], 2, 0, total),
                                   {.scale = ScaleOrUsual(op.Real("scale", 0), parts[0]),
                                    .softcap = op.Real("softcap", 0),
                                    .bias = Hide(bias, visible, parts[0].dtype()),
                                    .sinks = smooth && !op.HasInput(11) ? Scalar(parts[0], 0) : op.Optional(11)});
  return {MergeHeads(attended.result), parts[1], parts[2], op.Int("qk_output", 0) == 2 ? attended.weights : Value()};
}

}  // namespace

Rows ContribAttentionRows() {
  return {
      {"com.microsoft.Attention", 1, PackedAttention, {}, "no `do_rotary`, shared cache buffer or mask of rank 4"},
      {"com.microsoft.GroupQueryAttention", 1, GroupQueryAttention, {6}, "no quantised or windowed cache"},
      {"com.microsoft.MultiHeadAttention", 1, MultiHeadAttention, {}, "no shared cache buffer"},
      {"com.microsoft.QAttention", 1, QuantisedAttention, {}, "as Attention"},
  };
}

}  // namespace hb::onnx
