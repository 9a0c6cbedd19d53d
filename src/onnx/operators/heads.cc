#include "onnx/operators/heads.h"

#include <cmath>

#include "onnx/operators/compose.h"

namespace hb::onnx {

Value SplitHeads(Value x, int64_t heads) {
  RequireRank(x, 3);
  Require(heads > 0 && x.dim(2) % heads == 0, "{} features do not make {} heads", x.dim(2), heads);
  return Transpose(Reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads}), {0, 2, 1, 3});
}

Value MergeHeads(Value x) { return Reshape(Transpose(x, {0, 2, 1, 3}), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)}); }

Value RepeatHeads(Value x, int64_t heads) {
  RequireRank(x, 4);
  if (x.dim(1) == heads) return x;
  Require(x.dim(1) > 0 && heads % x.dim(1) == 0, "{} heads cannot share {} keys and values", heads, x.dim(1));
  return Reshape(Tile(Unsqueeze(x, 2), {1, 1, heads / x.dim(1), 1, 1}), With(x.shape(), 1, heads));
}

double ScaleOrUsual(double scale, Value queries) { return scale != 0 ? scale : 1 / std::sqrt(queries.dim(-1)); }

Attended Attend(const Import& op, Value queries, Value keys, Value values, Scoring scoring) {
  RequireRank(queries, 4);
  const auto bound = [&](Value given, int64_t open) { return given ? given : IntTensor(keys.graph(), {}, {open}); };
  if (op.decoding()) {
    if (scoring.sinks || op.Wants(3)) Refuse("it has sinks, or returns its scores");
    scoring.range = {op.FromHost(Decoding::Role::kFirst, bound(scoring.range.first, 0)),
                     op.FromHost(Decoding::Role::kLast, bound(scoring.range.last, keys.dim(2) - 1))};
    if (scoring.bias) scoring.bias = op.FromHost(Decoding::Role::kBias, scoring.bias);
    if (!op.decoding()->needs_attention)
      return {op.graph().Input(0, {values.dtype(), With(queries.shape(), 3, values.dim(3))})};
  }
  const int64_t heads = queries.dim(1);
  Attended steps;
  // The scores could overflow fp16 before they are scaled, so the queries are scaled first.
  steps.product = MatMul(queries * scoring.scale, RepeatHeads(keys, heads), false, true);
  steps.capped = scoring.softcap > 0 ? Tanh(steps.product / scoring.softcap) * scoring.softcap : steps.product;
  steps.scores = Plus(steps.capped, scoring.bias);
  // Adding a bias of minus infinity would leave a NaN score as NaN, so unused scores are replaced.
  if (scoring.used) steps.scores = Select(scoring.used, steps.scores, -kInfinity);
  RequireShape(steps.scores, steps.product.shape());
  const bool has_range = scoring.range.first || scoring.range.last;
  if (scoring.sinks) {
    Value sinks = Stretch(Along(scoring.sinks, 1, 4), With(steps.scores.shape(), 3, 1));
    steps.weights = Slice(Softmax(Concat({steps.scores, sinks}, 3), 3), 3, 0, keys.dim(2));
  } else if (has_range) {
    steps.weights = Make(Op::kWindowSoftmax,
                         {steps.scores, bound(scoring.range.first, 0), bound(scoring.range.last, keys.dim(2) - 1)},
                         {{AttrKey::kZeroIfHidden, scoring.may_hide_all}});
  } else {
    steps.weights = Softmax(steps.scores, 3);
  }
  steps.result = MatMul(Cast(steps.weights, values.dtype()), RepeatHeads(values, heads));
  Value fully_masked = scoring.fully_masked;
  if (scoring.may_hide_all && scoring.bias && !has_range)
    fully_masked = Equal(Reduce(Op::kReduceMax, scoring.bias, {-1}), -kInfinity);
  // The result is zeroed directly, not through the weights: it is smaller, and the weights are seldom an output.
  if (fully_masked) {
    steps.weights = Select(fully_masked, 0, steps.weights);
    steps.result = Select(fully_masked, 0, steps.result);
  }
  return steps;
}

Value Both(Value a, Value b) { return a && b ? And(a, b) : a ? a : b; }

Value ApplyMask(Value bias, Value visible, DType dtype) {
  if (!visible) return bias;
  return Select(visible, bias ? bias : Tensor(visible.graph(), {dtype, {}}, {0}), -kInfinity);
}

KeyRange RangeAround(Value places, int64_t left, int64_t right) {
  constexpr int64_t kFar = INT32_MAX / 2;
  return {left >= 0 ? places - std::min(left, kFar) : Value(), right > 0    ? places + std::min(right, kFar)
                                                               : right == 0 ? places
                                                                            : Value()};
}

Value WindowMask(Value places, int64_t keys, int64_t left, int64_t right) {
  Value key = Arange(places.graph(), keys);
  const auto [first, last] = RangeAround(places, left, right);
  return Both(first ? GreaterEqual(key, first) : Value(), last ? LessEqual(key, last) : Value());
}

Value ApplyRope(Value x, Value cosines, Value sines, bool interleaved) {
  const int64_t pairs = cosines.dim(-1);
  Require(2 * pairs <= x.dim(-1), "{} features are too few for {} angles", x.dim(-1), pairs);
  Value real = interleaved ? Slice(x, -1, 0, 2 * pairs, 2) : Slice(x, -1, 0, pairs);
  Value imaginary = interleaved ? Slice(x, -1, 1, 2 * pairs, 2) : Slice(x, -1, pairs, 2 * pairs);
  Values parts{real * cosines - imaginary * sines, imaginary * cosines + real * sines};
  if (interleaved) parts = {Reshape(Stack(parts, -1), With(x.shape(), x.rank() - 1, 2 * pairs))};
  if (2 * pairs < x.dim(-1)) parts.push_back(Slice(x, -1, 2 * pairs, x.dim(-1)));
  Value y = Concat(std::move(parts), -1);
  RequireShape(y, x.shape());
  return y;
}

}  // namespace hb::onnx
