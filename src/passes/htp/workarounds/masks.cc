#include "passes/htp/workarounds/masks.h"

#include <cmath>
#include <map>
#include <set>

#include "ir/fp16_range.h"
#include "ir/op_table.h"
#include "ir/ops.h"
#include "ir/quantized.h"
#include "ir/rewrite.h"
#include "passes/htp/bounds.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

// Numbers of this size are as far apart as fp16's largest, so a wholly masked row swallows its scores just as well.
constexpr double kDeepestMask = 49152;
constexpr int kMostMasks = 32;

bool Adds(Value node) { return node.is(kAdd) || node.is(kSub); }

// Whether a mask in an operand of the node is still one in its result.
bool PassesMasks(Value node) {
  return Adds(node) || Has(node.op(), kMovesValues) || node.is(kMul) || node.is(kSelect) || node.is(kConcat) ||
         node.is(kPad) || node.is(kMin) || node.is(kMax) || node.is(kClip) || node.is(kCast) ||
         (node.is(kDiv) && ScalarOf(node.input(1)));
}

// How many times a product or a quotient with a number enlarges the masks in its other operand, rounded up.
double Enlargement(Value node) {
  for (int side = node.is(kDiv); side < 2 && (node.is(kMul) || node.is(kDiv)); ++side) {
    const double size = std::abs(ScalarOf(node.input(side)).value_or(kMaxFp16));
    if (size < kMaxFp16) return std::max(std::ceil(node.is(kMul) ? size : 1 / size), 1.0);
  }
  return 1;
}

// Whether this term of a sum may be a mask that the caller made: an input that follows the scores, or is repeated.
bool IsGivenMask(Value sum, size_t side) {
  Value x = sum.input(side);
  if (!sum.is(kAdd) || (side == 0 && x.count() == sum.count())) return false;
  while (Has(x.op(), kMovesValues) || x.is(kCast)) x = x.input(0);
  return x.is(kInput) && IsFloat(x.dtype());
}

// Whether the node's result is the same for any mask that is deep enough, unless a whole row is masked.
bool DropsMasks(Value node) {
  if (node.is(kMax)) return ScalarOf(node.input(1)) > -kDeepestMask / kMostMasks;
  return node.is(kReduceMax) || node.is(kArgMax) || node.is(kTopK) || node.is(kTopKIndices) || node.is(kExp) ||
         node.is(kSigmoid);
}

// Attention finds its wholly masked rows by testing the mask's maximum for an overflow, which HTP is given as
// maximum * -0.5 >= kMaxFp16 / 2. If the node is that test, this is the maximum. Otherwise null.
Value TestedMaximum(Value node) {
  static const Pattern maximum = Is(kReduceMax, {Any()});
  static const Pattern test = Is(kGreaterEqual, {maximum * Near(-0.5), Near(kMaxFp16 / 2)});
  Match match;
  return match.Try(test, node) ? match[maximum] : Value();
}

// Whether the node itself writes fp16's lowest number, as padding or as the bound that a larger product is cut to.
bool WritesMask(Value node) {
  if (node.is(kPad)) return node.attrs().Real(kPadValue) <= -kMaxFp16;
  return node.is(kClip) && node.attrs().Real(kMinValue) <= -kMaxFp16 && node.input(0).is(kMul);
}

class MaskFinder {
 public:
  // The most masks that may be added together in one element of `x`.
  int CountIn(Value x, int depth = 16) {
    if (!IsFloat(x.dtype()) || depth == 0) return 0;
    if (const auto known = counts_.find(x->id); known != counts_.end()) return known->second;
    int count = x.is_constant() ? Reach(x) >= kMaxFp16 : WritesMask(x);
    if (PassesMasks(x) && !TouchesQuant(x)) {
      for (size_t side = 0; side < x->inputs.size(); ++side) {
        Value input = x.input(side);
        // The scalar of a Min or a Max is a bound.
        if ((x.is(kMin) || x.is(kMax)) && input.is_constant() && input.count() == 1) continue;
        const int inner = IsGivenMask(x, side) ? 1 : CountIn(input, depth - 1);
        count = Adds(x) ? std::min(count + inner, kMostMasks) : std::max(count, inner);
      }
      if (count > 0) count = static_cast<int>(std::min<double>(count * Enlargement(x), kMostMasks));
    }
    return counts_[x->id] = count;
  }

  // `x` with each mask that CountIn has found in it cut to `size`.
  Value Shrunk(Value x, double size) {
    if (const auto known = counts_.find(x->id); known == counts_.end() || known->second == 0) return x;
    Value& result = shrunk_[{x->id, size}];
    if (result) return result;
    if (x.is_constant()) return result = Clip(x, -size, size);
    Values inputs = x->inputs;
    for (size_t side = 0; side < inputs.size(); ++side) {
      // From v79 on, a Clip passes on a number that is beyond fp16's range. A comparison with it is false.
      Value input = inputs[side];
      inputs[side] = IsGivenMask(x, side) ? Select(Greater(input, -size), input, -size) : Shrunk(input, size);
    }
    const Attrs attrs = WritesMask(x) ? x.attrs().With({x.is(kPad) ? kPadValue : kMinValue, -size}) : x.attrs();
    return result = CloneWith(x, std::move(inputs), attrs);
  }

  // The test of TestedMaximum on the smaller mask, so that the larger is not computed as well. Null for any other node.
  Value TestOnShrunk(Value node) const {
    Value maximum = TestedMaximum(node);
    if (!maximum) return {};
    const auto found = shrunk_.lower_bound({maximum.input(0)->id, 0});
    if (found == shrunk_.end() || found->first.first != maximum.input(0)->id) return {};
    return GreaterEqual(CloneWith(maximum, {found->second}) * -0.5, found->first.second / 2);
  }

 private:
  std::map<int, int> counts_;
  std::map<std::pair<int, double>, Value> shrunk_;
};

}  // namespace

void LeaveRoomBelowMasks(Graph& graph) {
  MaskFinder masks;
  std::set<int> tested;
  for (Value node : graph.Order()) {
    if (Value maximum = TestedMaximum(node)) tested.insert(maximum->id);
  }
  Transform(graph, [&](Value node, Values inputs) {
    const bool is_reader = node.is(kSoftmax) || (DropsMasks(node) && !tested.contains(node->id));
    const int count = is_reader ? masks.CountIn(inputs[0]) : 0;
    // fp16 holds a multiple of 32 exactly.
    if (count > (node.is(kSoftmax) ? 0 : 1))
      inputs[0] = masks.Shrunk(inputs[0], 32 * std::floor(kDeepestMask / 32 / count));
    node->inputs = std::move(inputs);
    return node;
  });
  ApplyRewrites(graph, {{"test_shrunk_mask", {kGreaterEqual}, [&](Value node) { return masks.TestOnShrunk(node); }}});
}

}  // namespace hb
