// The rules that take floats out of a quantized graph before it is legalized.
#include <cmath>

#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/htp/common.h"
#include "passes/htp/integer_form.h"
#include "passes/htp/workarounds/without_floats.h"
#include "passes/quantize/quantize.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

bool HasOneScale(Value x) { return !x.quant()->per_axis() && SizeOf(x.dtype()) <= 2 && x.quant()->scale() > 0; }

// The tensor that `real` dequantizes, if its levels are in the order of its values. Null otherwise.
Value LevelsOf(Value real) { return real.is(kDequantize) && HasOneScale(real.input(0)) ? real.input(0) : Value(); }

// Quantizing is monotonic, so it can come before a node that only moves, picks or clamps values. That is exact, and
// needs no range for the floats.
Value QuantizeEarlier(Value node) {
  Value real = node.input(0);
  const bool picks = real.is(kConcat) || real.is(kSelect) || real.is(kMin) || real.is(kMax);
  const bool clamps = real.is(kRelu) || real.is(kClip);
  if (!HasOneScale(node) || !(picks || clamps || real.is(kPad) || Has(real.op(), kMovesValues))) return {};
  // HTP cannot compile an 8-bit Min or Max with a constant tensor that is quantized like the other operand.
  const auto is_table = [](Value x) { return IsWeight(x) && x.count() > 1; };
  if ((real.is(kMin) || real.is(kMax)) && std::ranges::any_of(real->inputs, is_table)) return {};
  const Element& element = node.type().element();
  Values inputs = real->inputs;
  for (size_t i = real.is(kSelect); i < (picks ? inputs.size() : 1); ++i) inputs[i] = Quantize(inputs[i], element);
  const bool saturates_alike =
      clamps && NearestLevel(element, real.attrs().Real(kMinValue)) == Lowest(element.dtype) &&
      (real.is(kRelu) || NearestLevel(element, real.attrs().Real(kMaxValue)) == Highest(element.dtype));
  return saturates_alike ? inputs[0] : Make(real.op(), std::move(inputs), real.attrs(), element);
}

// A factor and an offset for each channel, as in a batch norm, are one depthwise convolution in 8 bits. IntegerForm
// would make four nodes of them, in 16 bits.
Rewrite ScaleByConv() {
  const auto by_channel = [](Value c) { return c.is_constant() && c.count() > 1 && c.count() == c.dim(-1); };
  const Pattern image = Any([](Value x) { return x.rank() == 4 && LevelsOf(x) && SizeOf(x.input(0).dtype()) == 1; });
  const Pattern factor = Any(by_channel), offset = Any(by_channel);
  return {"scale_by_conv", Is(kQuantize, {image * factor + offset}), [=](const Match& m) -> Value {
            const int64_t channels = m[image].dim(3);
            if (SizeOf(m.root().dtype()) > 1 || !HasOneScale(m.root()) || m[image].shape() != m.root().shape())
              return {};
            const Values operands{m[image], Reshape(m[factor], {1, 1, 1, channels}), Reshape(m[offset], {channels})};
            return IntegerForm(Make(kConv, operands, PointwiseAttrs().With({kGroup, channels})), m.root().type());
          }};
}

Value QuantizeInside(Value node) { return HasOneScale(node) ? IntegerForm(node.input(0), node.type()) : Value(); }

Value RankLevels(Value node) {
  Value levels = LevelsOf(node.input(0));
  if (!levels) return {};
  if (!node.is(kTopK)) return CloneWith(node, {levels});
  return Dequantize(Make(kTopK, {levels}, node.attrs()), node.dtype());
}

// A number between two levels is replaced by the nearer, with a test that gives the same answer for every level.
Value CompareLevels(Value node) {
  Value a = LevelsOf(node.input(0)), b = LevelsOf(node.input(1));
  if (a && b && a.type().element() == b.type().element()) return CloneWith(node, {a, b});
  const int side = a && !a.is_constant() ? 0 : 1;
  Value x = side == 0 ? a : b, other = node.input(1 - side);
  const std::optional<double> number = ScalarOf(other);
  if (!x || !number) return a && b && a.dtype() == b.dtype() ? CloneWith(node, {a, b}) : Value();
  if (std::isnan(*number)) return {};
  Value level = Tensor(node.graph(), {x.type().element(), other.shape()}, {NearestLevel(x.type(), *number)});
  const double nearest = ScalarOf(level).value_or(0);
  if (nearest == *number) return CloneWith(node, side == 0 ? Values{x, level} : Values{level, x});
  if (node.is(kEqual) || node.is(kNotEqual)) return Full(node.graph(), node.type(), node.is(kNotEqual));
  const bool wants_above = (node.is(kGreater) || node.is(kGreaterEqual)) == (side == 0);
  if (nearest > *number) return wants_above ? GreaterEqual(x, level) : Less(x, level);
  return wants_above ? Greater(x, level) : LessEqual(x, level);
}

Value LevelsAsFlags(Value node) {
  return node.dtype() == DType::kBool && LevelsOf(node.input(0)) ? NotEqual(node.input(0), 0) : Value();
}

}  // namespace

Rewrites CompareAsLevels() {
  return {{"compare_levels", {kArgMax, kArgMin, kTopK, kTopKIndices}, RankLevels},
          {"compare_levels", {kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual}, CompareLevels}};
}

Rewrites KeepIntegers() {
  Rewrites rules = FoldQuantization();
  rules.insert(rules.end(), {{"quantize_earlier", {kQuantize}, QuantizeEarlier},
                             ScaleByConv(),
                             {"quantize_inside", {kQuantize}, QuantizeInside},
                             {"levels_as_flags", {kCast}, LevelsAsFlags}});
  std::ranges::copy(CompareAsLevels(), std::back_inserter(rules));
  return rules;
}

}  // namespace hb
