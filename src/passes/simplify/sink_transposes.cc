// Moves transposes towards the outputs, until they meet their inverses. This is what carries the channel-last layout
// of one convolution through to the next.
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/simplify/simplify.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

bool IsFixed(Value value) {
  while (value.is(kTranspose) || value.is(kReshape)) value = value.input(0);
  return IsWeight(value);
}

// Whether `operand` is a transpose that is worth moving past `user`. One with other users stays alive, so moving it may
// add work. The exception is a transpose out of channel-last layout, which all its users are expected to move past.
bool CanSink(Value operand, Value user) {
  if (!KeepsQuant(operand, kTranspose) || IsFixed(operand)) return false;
  if (Has(user.op(), kElementwise) && operand.rank() != user.rank()) return false;
  const Ints& perm = operand.attrs().List(kPerm);
  return operand->uses == std::count(user->inputs.begin(), user->inputs.end(), operand) || perm == kToChannelsFirst ||
         perm == Ints{0, 2, 1};
}

// The value whose transpose by `perm` is `operand`. Null if making it would move data at run time.
Value Untransposed(Value operand, const Ints& perm) {
  if (operand.count() == 1) return operand;
  if (operand.quant() && operand.quant()->per_axis()) return {};
  const Ints inverse = Inverse(perm);
  const Shape shape = PadRank(operand.shape(), static_cast<int>(perm.size()));
  if (IsFixed(operand)) return Transpose(Reshape(operand, shape), inverse);
  if (KeepsQuant(operand, kTranspose) && operand.rank() == perm.size()) {
    const Ints both = Permute(operand.attrs().List(kPerm), inverse);
    if (!MovesData(operand.input(0).shape(), both)) return Reshape(operand.input(0), Permute(shape, inverse));
  }
  return MovesData(shape, inverse) ? Value() : Reshape(operand, Permute(shape, inverse));
}

// The attributes with their axes renumbered, for a node that moves in front of the transpose by `perm`.
Attrs Untransposed(const Attrs& attrs, const Ints& perm) {
  Attrs result = attrs;
  for (Attr& attr : result.items) {
    if (attr.key == kAxis) attr.integer = perm[attr.integer];
    if (attr.key == kAxes) {
      attr.list = Permute(perm, attr.list);
      std::sort(attr.list.begin(), attr.list.end());
    }
    if (attr.key != kRanges && attr.key != kPadAmount && attr.key != kMultiples) continue;
    const Ints by_axis = attr.list;
    const size_t width = by_axis.size() / perm.size();
    for (size_t i = 0; i < by_axis.size(); ++i) attr.list[perm[i / width] * width + i % width] = by_axis[i];
  }
  return result;
}

// The permutation among the axes that a reduction leaves.
Ints WithoutAxes(const Ints& perm, const Ints& dropped) {
  Ints kept;
  for (int64_t axis : perm) {
    if (Contains(dropped, axis)) continue;
    kept.push_back(axis - std::count_if(dropped.begin(), dropped.end(), [&](int64_t gone) { return gone < axis; }));
  }
  return kept;
}

Value Sink(Value node) {
  const auto lead = std::find_if(node->inputs.begin(), node->inputs.end(), [&](Value in) { return CanSink(in, node); });
  if (lead == node->inputs.end() || (node.quant() && node.quant()->per_axis())) return {};
  const Ints& perm = lead->attrs().List(kPerm);
  // Softmax is fastest along the last axis.
  if ((node.is(kSoftmax) || node.is(kLogSoftmax)) && perm[node.attrs().Int(kAxis)] != node.rank() - 1) return {};
  Values inputs;
  for (Value input : node->inputs) {
    if (!inputs.emplace_back(Untransposed(input, perm))) return {};
  }
  Attrs attrs = Untransposed(node.attrs(), perm);
  const Ints dropped = node.rank() == perm.size()             ? Ints{}
                       : node.is(kArgMax) || node.is(kArgMin) ? Ints{attrs.Int(kAxis)}
                                                              : attrs.List(kAxes);
  return Transpose(CloneWith(node, std::move(inputs), std::move(attrs)), WithoutAxes(perm, dropped));
}

}  // namespace

Rewrites SinkTransposes() {
  std::vector<Op> ops = OpsWith(kElementwise);
  ops.insert(ops.end(), {kConcat, kSlice, kPad, kTile, kSoftmax, kLogSoftmax, kReduceSum, kReduceMean, kReduceMax,
                         kReduceMin, kArgMax, kArgMin});
  return {{"sink_transposes", ops, Sink}};
}

}  // namespace hb
