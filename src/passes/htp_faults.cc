#include "passes/htp_faults.h"

#include <unordered_set>

#include "ir/op_table.h"
#include "ir/ops.h"

namespace hb {
namespace {

using enum Op;
using enum Key;

bool IsNeverNegative(Value x, int depth = 6) {
  if (x.is_constant()) {
    const Ints values = ReadInts(x);
    return *std::min_element(values.begin(), values.end()) >= 0;
  }
  if (x.is(kArgMax) || x.is(kArgMin) || x.is(kTopKIndices) || x.dtype() == DType::kBool) return true;
  if (depth == 0 || IsFloat(x.dtype())) return false;
  const auto operand = [&](Value input) { return IsNeverNegative(input, depth - 1); };
  if (x.is(kRelu) || x.is(kMax)) return x.is(kRelu) || operand(x.input(1)) || operand(x.input(0));
  const bool keeps_sign = x.is(kReshape) || x.is(kCast) || x.is(kAdd) || x.is(kMul) || x.is(kMin) || x.is(kCumSum);
  return keeps_sign && std::all_of(x->inputs.begin(), x->inputs.end(), operand);
}

// Negative indices give zeros, or write nothing.
Value WrapIndices(Value node) {
  Value indices = node.input(1);
  if (IsNeverNegative(indices)) return {};
  const bool by_tuple = node.is(kGatherNd) || node.is(kScatterNd);
  const int64_t first = node.attrs().Int(by_tuple ? kBatchDims : kAxis), count = by_tuple ? indices.dim(-1) : 1;
  Value sizes =
      IntTensor(node.graph(), count > 1 ? Shape{count} : Shape{}, Part(node.input(0).shape(), first, first + count));
  Values inputs = node->inputs;
  inputs[1] = Select(Less(indices, 0), indices + sizes, indices);
  return Remake(node, std::move(inputs));
}

Value ReverseByGather(Value node) {
  Ints ranges = node.attrs().List(kRanges);
  for (int axis = 0; axis < node.rank(); ++axis) {
    int64_t* range = &ranges[3 * axis];
    if (range[2] > 0) continue;
    Ints picks = Iota(0, node.dim(axis));
    for (int64_t& pick : picks) pick = range[0] + pick * range[2];
    std::tie(range[0], range[1], range[2]) = std::tuple(0, node.dim(axis), 1);
    return Slice(Gather(node.input(0), picks, axis), ranges);
  }
  return {};
}

// Integers that are gathered along an inner axis can come out as rubbish.
Value GatherRows(Value node) {
  const int axis = static_cast<int>(node.attrs().Int(kAxis));
  const Shape around = AroundAxis(node.input(0).shape(), axis);
  if (IsFloat(node.dtype()) || node.quant() || around[0] == 1 || around[2] == 1) return {};
  Value rows = Reshape(MoveAxis(Reshape(node.input(0), around), 1, 0), {around[1], around[0] * around[2]});
  const int64_t count = node.input(1).count();
  rows = Reshape(Gather(rows, Reshape(node.input(1), {count}), 0), {count, around[0], around[2]});
  return Reshape(MoveAxis(rows, 0, 1), node.shape());
}

// Only constant slopes along the channels compile.
Value SpellPrelu(Value node) {
  Value slopes = node.input(1);
  if (slopes.is_constant() && (slopes.count() == 1 || slopes.count() == slopes.dim(-1))) return {};
  return TouchesQuant(node) ? InFloat(node) : Def(kPrelu).expand(node);
}

// Only the plain running total compiles, and a quantised one is wrong.
Value PlainCumSum(Value node) {
  if (TouchesQuant(node)) return InFloat(node);
  const bool backwards = node.attrs().Int(kReverse), exclusive = node.attrs().Int(kExclusive);
  if (!backwards && !exclusive) return {};
  const int axis = static_cast<int>(node.attrs().Int(kAxis));
  const auto turned = [&](Value x) { return backwards ? Slice(x, axis, x.dim(axis) - 1, -1, -1) : x; };
  Value x = exclusive ? PadAxis(turned(node.input(0)), axis, 1, -1) : turned(node.input(0));
  return turned(Remake(node, {x}, node.attrs().With({kReverse, false}).With({kExclusive, false})));
}

// Of equal values the last comes first, where the standard wants the first.
Value FirstOfEquals(Value node) {
  Value x = node.input(0);
  const int64_t last = x.dim(-1) - 1;
  return last == 0 ? Value() : last - Remake(node, {Slice(x, -1, last, -1, -1)});
}

// The rule skips the nodes of that operator which it, or another rule with the same `made`, has made.
Rewrite Once(Rewrite rule, const std::shared_ptr<std::unordered_set<int>>& made) {
  rule.apply = [made, apply = std::move(rule.apply)](Value node) {
    if (made->contains(node->id)) return Value();
    const size_t mark = node.graph().size();
    Value result = apply(node);
    for (size_t id = mark; id < node.graph().size(); ++id) {
      if (node.graph().at(id).is(node.op())) made->insert(static_cast<int>(id));
    }
    return result;
  };
  return rule;
}

}  // namespace

Rewrites AvoidHtpFaults() {
  // At rank 5, many operators pass validation and then do not compile or are wrong.
  Rewrites rules{LowerRank(4),
                 {"reverse_by_gather", {kSlice}, ReverseByGather},
                 {"gather_rows", {kGather}, GatherRows},
                 {"spell_prelu", {kPrelu}, SpellPrelu},
                 {"plain_cumulative_sum", {kCumSum}, PlainCumSum}};
  for (const Rewrites& family : {AvoidHtpQuantisedFaults(), FitHtpConstants(), AvoidHtpLayerFaults()})
    rules.insert(rules.end(), family.begin(), family.end());
  Rewrites guards = GuardHtpNumbers();
  guards.emplace_back("wrap_indices", std::vector{kGather, kGatherElements, kGatherNd, kScatterElements, kScatterNd},
                      WrapIndices);
  guards.push_back(GuardHtpClip());
  guards.emplace_back("first_of_equals", std::vector{kTopKIndices}, FirstOfEquals);
  const auto made = std::make_shared<std::unordered_set<int>>();
  for (Rewrite& guard : guards) rules.push_back(Once(std::move(guard), made));
  return rules;
}

}  // namespace hb
