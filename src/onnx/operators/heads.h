// What the attention operators share. Tensors with heads are [batch, heads, positions, features].
#pragma once

#include "onnx/import.h"

namespace hb::onnx {

// From and to [batch, positions, heads * features].
Value SplitHeads(Value x, int64_t heads);
Value MergeHeads(Value x);
// Each head is repeated in place, until there are `heads`.
Value RepeatHeads(Value x, int64_t heads);
// Zero stands for the usual scale, one over the root of the number of features.
double ScaleOrUsual(double scale, Value queries);

// The keys from `first` to `last` that each query sees. The bounds are int32 with a last axis of one; a null one is
// open.
struct KeyRange {
  Value first, last;
};
// Whether causal or windowed attention should be given as a KeyRange, which takes no mask of queries by keys. Only our
// CPU backend has that, a single query gains nothing, and scores that are an output need the mask anyway.
inline bool PrefersKeyRange(const Import& op, Value queries) {
  return op.dialect() == Dialect::kOwnCpu && queries.dim(2) > 1 && !op.Wants(3);
}

struct Scoring {
  double scale = 1;
  double softcap = 0;         // if not zero, scores are squashed into this bound before the bias
  Value bias;                 // added to the scores; null for none
  Value used;                 // which scores count; the others may be anything, even NaN. Null for all.
  Value sinks;                // for each head, a score that takes a share of the softmax and has no value
  bool may_hide_all = false;  // a query whose bias is all minus infinity then gives zeros
  Value blind;                // or else the queries that give zeros, as a column of flags; null for none
  KeyRange range;             // only if PrefersKeyRange, and not with sinks
};

struct Attended {
  Value result;
  Value product, capped, scores, weights;  // the steps on the way, in order
};

// Spelt so that the backends recognise it as attention.
Attended Attend(Value queries, Value keys, Value values, const Scoring& scoring);

// Null counts as true.
Value Both(Value a, Value b);
// `bias`, or zero, where `visible`; minus infinity elsewhere. Either may be null.
Value Hide(Value bias, Value visible, DType dtype);
// The keys that lie at most `left` before and `right` after each of `places`, an int32 tensor whose last axis has size
// one. A negative distance is open.
KeyRange RangeAround(Value places, int64_t left, int64_t right);
// The same, as a flag for each of `keys` positions. Null if both distances are open.
Value Within(Value places, int64_t keys, int64_t left, int64_t right);

// Turns pairs among the first features of `x`. The cosines and sines have one value for each pair, and broadcast.
Value Rotate(Value x, Value cosines, Value sines, bool interleaved);

}  // namespace hb::onnx
