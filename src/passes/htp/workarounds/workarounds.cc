#include "passes/htp/workarounds/workarounds.h"

#include <unordered_set>

#include "ir/op_table.h"
#include "ir/ops.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

// HTP compiles a Prelu only if its slopes are constant and vary along the channels alone. Any other is decomposed.
Value DecomposePrelu(Value node) {
  Value slopes = node.input(1);
  if (slopes.is_constant() && (slopes.count() == 1 || slopes.count() == slopes.dim(-1))) return {};
  return TouchesQuant(node) ? InFloat(node) : Def(kPrelu).expand(node);
}

// HTP compiles no reverse or exclusive CumSum, and gets a quantized one wrong. So the operand is reversed or shifted
// around a plain CumSum, and a quantized one runs in float.
Value PlainCumSum(Value node) {
  if (TouchesQuant(node)) return InFloat(node);
  const bool backwards = node.attrs().Int(kReverse), exclusive = node.attrs().Int(kExclusive);
  if (!backwards && !exclusive) return {};
  const int axis = static_cast<int>(node.attrs().Int(kAxis));
  const auto turned = [&](Value x) { return backwards ? Slice(x, axis, x.dim(axis) - 1, -1, -1) : x; };
  Value x = exclusive ? PadAxis(turned(node.input(0)), axis, 1, -1) : turned(node.input(0));
  return turned(CloneWith(node, {x}, node.attrs().With({kReverse, false}).With({kExclusive, false})));
}

// HTP's RmsNorm ignores its beta, so an Add applies it.
Value AddBetaApart(Value node) {
  Value beta = node.input(2);
  if (!beta) return {};
  if (beta.is_constant()) {
    const std::vector<double> values = ReadDoubles(beta.quant() ? Fold(Dequantize(beta)) : beta);
    if (std::ranges::all_of(values, [](double value) { return value == 0; })) return {};
  }
  if (TouchesQuant(node)) return InFloat(node);
  return CloneWith(node, {node.input(0), node.input(1), Full(node.graph(), beta.type(), 0)}) + beta;
}

// HTP's RmsNorm mixes up the rows of most images. An image of one row is safe, and so are whole tiles of 8 rows and 64
// channels. Any other is reshaped to one row.
Value NormOfOneRow(Value node) {
  Value x = node.input(0);
  const int64_t height = x.rank() < 3 ? 1 : x.dim(-3), width = node.input(1).count();
  if (height == 1 || (height % 8 == 0 && x.dim(-1) % 64 == 0 && width == x.dim(-1))) return {};
  Values inputs = node->inputs;
  for (Value& input : inputs) input = Reshape(input, {input.count()});
  inputs[0] = Reshape(x, {1, x.count() / width, width});
  return Reshape(CloneWith(node, std::move(inputs), node.attrs().With({kAxes, Ints{2}})), node.shape());
}

// HTP's 8-bit Lrn is up to six levels off. The float one is exact to a level, and cheaper.
Value LrnInFloat(Value node) { return node.quant() && SizeOf(node.dtype()) == 1 ? InFloat(node) : Value(); }

// HTP's TopK gives the last of equal values first, where ONNX wants the first. So it runs on the reversed axis.
Value FirstOfEquals(Value node) {
  Value x = node.input(0);
  const int64_t last = x.dim(-1) - 1;
  return last == 0 ? Value() : last - CloneWith(node, {Slice(x, -1, last, -1, -1)});
}

// Wraps a guard so that it does not match its own result. `made` collects the new nodes that have the replaced node's
// operator, and every rule that shares `made` skips them.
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

Value Least(Value x) {
  return Tensor(x.graph(), {x.type().element(), {}}, {Lowest(IsFloat(x.dtype()) ? DType::kFloat16 : x.dtype())});
}

Value Fence(Value x) { return Max(x, Least(x)); }

Rewrites AvoidHtpFaults(bool has_floats) {
  // At rank 5, many operators pass HTP's validation and then do not compile or are wrong, so LowerRank comes first.
  Rewrites rules{LowerRank(4),
                 {"spell_prelu", {kPrelu}, DecomposePrelu},
                 {"norm_of_one_row", {kRmsNorm}, NormOfOneRow},
                 {"add_beta_apart", {kRmsNorm}, AddBetaApart},
                 {"plain_cumulative_sum", {kCumSum}, PlainCumSum}};
  for (const Rewrites& family :
       {AvoidHtpQuantizedFaults(), FitHtpConstants(), AvoidHtpIntegerFaults(), AvoidHtpMovementFaults(),
        AvoidHtpWindowFaults(), AvoidHtpPaddingFaults(), AvoidHtpLayerFaults(), FitHtpBlocks(),
        AvoidHtpActivationFaults(), AvoidHtpBroadcastFaults()})
    rules.insert(rules.end(), family.begin(), family.end());
  if (has_floats) rules.emplace_back("lrn_in_float", std::vector{kLrn}, LrnInFloat);
  Rewrites guards;
  for (const Rewrites& family : {GuardHtpNumbers(), GuardHtpIntegers(), GuardHtpRanges()})
    guards.insert(guards.end(), family.begin(), family.end());
  guards.push_back(GuardHtpIndices());
  guards.push_back(GuardHtpTanh());
  guards.emplace_back("first_of_equals", std::vector{kTopKIndices}, FirstOfEquals);
  const auto made = std::make_shared<std::unordered_set<int>>();
  for (Rewrite& guard : guards) rules.push_back(Once(std::move(guard), made));
  return rules;
}

}  // namespace hb
