// The quantized forms of the nodes that a chip with fp16 runs in float, because HTP refuses them or gets them wrong.
#include "passes/htp/workarounds/without_floats.h"

#include <cmath>
#include <unordered_map>
#include <utility>

#include "ir/expand.h"
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/htp/bounds.h"
#include "passes/htp/common.h"
#include "passes/htp/integer_form.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

// A running total is a product with a triangle of ones. Null for an axis so long that the triangle would be too large.
Value TotalsByProduct(Value node) {
  constexpr int64_t kLongestAxis = 2048;
  const int axis = static_cast<int>(node.attrs().Int(kAxis));
  const int64_t size = node.dim(axis);
  if (size > kLongestAxis) return {};
  Value place = Arange(node.graph(), size), term = Unsqueeze(place, 1);
  if (node.attrs().Int(kReverse)) std::swap(place, term);
  Value counts = node.attrs().Int(kExclusive) ? Less(term, place) : LessEqual(term, place);
  Value x = MoveAxis(node.input(0), axis, -1);
  Value totals = MatMul(Reshape(x, {x.count() / size, size}), Cast(counts, x.dtype()));
  return MoveAxis(Reshape(totals, x.shape()), -1, axis);
}

// Padding that must not count in a mean is counted, and a factor for each pixel makes up for that. A window that is too
// large is averaged along one axis at a time.
Value MeansInParts(Value node) {
  Value x = node.input(0);
  const Attrs& attrs = node.attrs();
  const Ints &window = attrs.List(kFilterSize), &stride = attrs.List(kStride), &pads = attrs.List(kPadAmount);
  if (pads != Ints(4, 0) && !attrs.Int(kCountPad)) {
    const Attrs counted = attrs.With({kCountPad, true});
    Value shares = CloneWith(node, {Full(x.graph(), {x.dtype(), {1, x.dim(1), x.dim(2), 1}}, 1)}, counted);
    return CloneWith(node, {x}, counted) / Select(Equal(shares, 0), 1, shares);
  }
  const auto pool = [&](Value image, Ints size, Ints step, Ints padding) {
    const Attrs part{{kFilterSize, std::move(size)}, {kStride, std::move(step)}, {kPadAmount, std::move(padding)}};
    return CloneWith(node, {image}, part.With({kCountPad, true}));
  };
  x = pool(x, {window[0], 1}, {stride[0], 1}, {pads[0], pads[1], 0, 0});
  return pool(x, {1, window[1]}, {1, stride[1]}, {0, 0, pads[2], pads[3]});
}

// One more row and column of zeros in the input reach the border that only the output padding did. A transposed
// convolution with no such border has another fault, and becomes a plain one.
Value OtherTransposeConv(Value node) {
  const Ints& stride = node.attrs().List(kStride);
  Ints extra = node.attrs().List(kOutputPadding), crops = node.attrs().List(kPadAmount);
  if (extra[0] <= crops[1] && extra[1] <= crops[3]) return expand::TransposeConv(node);
  Values inputs = node->inputs;
  for (int i = 0; i < 2; ++i) {
    if (extra[i] <= crops[2 * i + 1]) continue;
    const int64_t added = CeilDiv(extra[i], stride[i]);
    inputs[0] = PadAxis(inputs[0], i + 1, 0, added);
    crops[2 * i + 1] += added * stride[i] - std::exchange(extra[i], 0);
  }
  return CloneWith(node, std::move(inputs), node.attrs().With({kOutputPadding, extra}).With({kPadAmount, crops}));
}

// A 1x1 depthwise convolution multiplies each channel by a number.
Value ScaleChannels(Value node) {
  Value x = node.input(0), filter = node.input(1);
  if (filter.count() != x.dim(3) || node.shape() != x.shape()) return node;
  if (node.attrs().List(kPadAmount) != Ints(4, 0)) return node;
  Value y = x * Reshape(filter, {filter.count()});
  return node.input(2) ? y + node.input(2) : y;
}

// Only a matmul's second operand may be narrower than its result. So constant weights come second, by transposing all.
Value WeightsSecond(Value node) {
  if (!IsWeight(node.input(0)) || node.input(2)) return node;
  const auto turned = [&](int i, AttrKey flag) {
    return node.attrs().Int(flag) ? node.input(i) : MoveAxis(node.input(i), -1, -2);
  };
  return MoveAxis(MatMul(turned(1, kTransposeB), turned(0, kTransposeA)), -1, -2);
}

// The float node in other primitives, or null. Where it is returned as it is, IntegerForm decomposes it, or gives it
// operands of other types.
Value Respelled(Value node) {
  // clang-format off
  switch (node.op()) {
    case kCumSum: return TotalsByProduct(node);
    case kAvgPool: return MeansInParts(node);
    case kTransposeConv: return OtherTransposeConv(node);
    case kMatMul: return WeightsSecond(node);
    case kConv: return ScaleChannels(node);
    case kRmsNorm: return node.input(2) ? CloneWith(node, {node.input(0), node.input(1)}) + node.input(2) : node;
    default: return node;
  }
  // clang-format on
}

// The range of all results that a Log or a LogSoftmax of the quantized `x` can have. For the logarithm of zero, it
// reaches below that of one level.
Interval LogarithmsOf(Value node) {
  Value x = node.input(0);
  const Interval held = RangeOf(x.type());
  if (node.is(kLog)) return {std::log(x.quant()->scale()) - 1, std::log(std::max<double>(held.high, 1))};
  return {held.low - held.high - std::log(x.dim(static_cast<int>(node.attrs().Int(kAxis)))), 0};
}

bool IsQuantizedLogarithm(Value node) {
  return (node.is(kLog) || node.is(kLogSoftmax)) && node.quant() && node.input(0).quant();
}

// HTP's quantized logarithms are right if their result's range holds them all. A LogSoftmax must also run along the
// last axis.
bool HoldsItsLogarithms(Value node) {
  if (!IsQuantizedLogarithm(node) || (node.is(kLogSoftmax) && node.attrs().Int(kAxis) != node.rank() - 1)) return false;
  const Interval needed = LogarithmsOf(node), room = RangeOf(node.type());
  return room.low <= needed.low && room.high >= needed.high;
}

Value LogarithmInFullRange(Value node) {
  const Interval room = RangeOf(node.type());
  Value x = Widened(node.input(0));
  const Interval needed = LogarithmsOf(CloneWith(node, {x}));
  const Element full = TypeHolding(std::min(needed.low, room.low) - 0.01, needed.high + 0.01);
  if (full.quant->scale() > node.quant()->scale() * (SizeOf(node.dtype()) == 1 ? 1 : 128)) return {};
  if (node.is(kLog)) return Requantize(Make(kLog, {x}, {}, full), node.type());
  const int axis = static_cast<int>(node.attrs().Int(kAxis));
  Value y = Make(kLogSoftmax, {MoveAxis(x, axis, -1)}, {{kAxis, x.rank() - 1}}, full);
  return MoveAxis(Requantize(y, node.type()), -1, axis);
}

// A quantized form of `node`, whose replacement would end in `quantize`. Null if there is none.
Value InIntegers(Value node, Value quantize) {
  Value real = quantize.input(0);
  if (quantize.quant()->per_axis() || SizeOf(quantize.dtype()) > 2) return {};
  if (IsQuantizedLogarithm(node)) return HoldsItsLogarithms(node) ? Value() : LogarithmInFullRange(node);
  if (real.is(node.op()) && real.attrs() == node.attrs() && real.input(0).shape() == node.input(0).shape()) {
    // The weights are dequantized again, and not folded this time, so that their levels can be kept.
    Values inputs = node->inputs;
    for (Value& input : inputs) input = input.quant() ? Dequantize(input) : input;
    real = Respelled(Make(node.op(), std::move(inputs), node.attrs()));
  }
  Value result = real ? IntegerForm(real, quantize.type()) : Value();
  return result ? Reshape(result, node.shape()) : Value();
}

// For each node, how many times floats have been avoided on the way to it.
using Attempts = std::unordered_map<int, int>;

Rewrite AvoidingFloats(Rewrite rule, bool is_workaround, const std::shared_ptr<Attempts>& attempts) {
  // Another form may be refused or faulty in its turn, or be the same again. After this many, the floats stay.
  constexpr int kMostAttempts = 3;
  rule.apply = [=, apply = std::move(rule.apply)](Value node) {
    Graph& graph = node.graph();
    const size_t mark = graph.size();
    Value result = apply(node);
    if (!result) return result;
    int count = attempts->contains(node->id) ? attempts->at(node->id) : 0;
    Value last = result.is(kReshape) ? result.input(0) : result;
    if (last.is(kQuantize) && last->id >= mark && !node.is(kQuantize)) {
      if (is_workaround && HoldsItsLogarithms(node)) return Value();
      if (Value integers = ++count <= kMostAttempts ? InIntegers(node, last) : Value()) result = integers;
    }
    for (size_t id = mark; count > 0 && id < graph.size(); ++id) (*attempts)[static_cast<int>(id)] = count;
    return result;
  };
  return rule;
}

}  // namespace

Rewrites WithoutFloats(Rewrites workarounds, const Rewrite& legalize) {
  const auto attempts = std::make_shared<Attempts>();
  Rewrites rules;
  for (Rewrite& rule : AvoidFaultsWithoutFloats()) rules.push_back(AvoidingFloats(std::move(rule), true, attempts));
  for (Rewrite& rule : workarounds) rules.push_back(AvoidingFloats(std::move(rule), true, attempts));
  rules.push_back(AvoidingFloats(legalize, false, attempts));
  return rules;
}

}  // namespace hb
