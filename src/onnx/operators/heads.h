// The building blocks that the attention operators share. A tensor that is split into heads is [batch, heads,
// positions, features].
#pragma once

#include "onnx/import.h"

namespace hb::onnx {

// These convert from and to [batch, positions, heads * features].
Value SplitHeads(Value x, int64_t heads);
Value MergeHeads(Value x);
// Repeats each head next to itself until there are `heads`, for keys and values that several query heads share.
Value RepeatHeads(Value x, int64_t heads);
// Returns `scale`, or the usual 1 / sqrt(features) if it is zero.
double ScaleOrUsual(double scale, Value queries);

// The keys from `first` to `last` that each query sees. The bounds are int32, with a last axis of size one. A null
// bound leaves that side open.
struct KeyRange {
  Value first, last;
};
// Whether causal or windowed attention should be given as a KeyRange, which takes no mask of queries by keys. Only our
// CPU backend has that, a single query gains nothing, and scores that are an output need the mask anyway. A decoder
// replaces its attentions, and takes a range on any backend.
inline bool PrefersKeyRange(const Import& op, Value queries) {
  return op.decoding() || (op.dialect() == Dialect::kOwnCpu && queries.dim(2) > 1 && !op.Wants(3));
}

// How Attend scales and masks the scores.
struct Scoring {
  double scale = 1;
  double softcap = 0;         // if not zero, scores are squashed into this bound before the bias
  Value bias;                 // added to the scores; null for none
  Value used;                 // which scores count; the others may be anything, even NaN. Null for all.
  Value sinks;                // for each head, an extra score that takes a share of the softmax but has no value
  bool may_hide_all = false;  // if set, a query whose bias is all minus infinity gives zeros
  Value fully_masked;         // otherwise, a column of flags for the queries that give zeros; null for none
  KeyRange range;             // only if PrefersKeyRange, and not with sinks
};

struct Attended {
  Value result;
  Value product, capped, scores, weights;  // the intermediate values, in order
};

// Scaled dot-product attention, decomposed in the form that the backends recognize as attention.
Attended Attend(const Import& op, Value queries, Value keys, Value values, Scoring scoring);

// a AND b, where a null operand counts as true.
Value Both(Value a, Value b);
// Merges a mask into an additive bias: `bias`, or zero, where `visible` is true, and minus infinity elsewhere. Either
// may be null.
Value ApplyMask(Value bias, Value visible, DType dtype);
// The keys that lie at most `left` before and `right` after each query. `places` holds the queries' positions as int32,
// with a last axis of size one. A negative distance leaves that side open.
KeyRange RangeAround(Value places, int64_t left, int64_t right);
// The same, as a flag for each of `keys` positions. Null if both distances are open.
Value WindowMask(Value places, int64_t keys, int64_t left, int64_t right);

// The rotary embedding (RoPE), which rotates pairs among the first features of `x`. The cosines and sines have one
// value for each pair, and broadcast. A pair is two neighbors if `interleaved`, and otherwise one from each half.
Value ApplyRope(Value x, Value cosines, Value sines, bool interleaved);

}  // namespace hb::onnx
