#include "passes/htp/workarounds/masks.h"

#include <cmath>
#include <map>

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

bool Adds(Value node) { return node.is(kAdd) || node.is(kSub); }

// Whether a mask in an operand of the node is still one in its result.
bool PassesMasks(Value node) {
  return Adds(node) || Has(node.op(), kMovesValues) || node.is(kMul) || node.is(kSelect) || node.is(kConcat) ||
         node.is(kPad) || node.is(kMin) || node.is(kMax) || node.is(kClip) || node.is(kCast);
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
      for (Value input : x->inputs) {
        // The scalar of a Min or a Max is a bound.
        if ((x.is(kMin) || x.is(kMax)) && input.is_constant() && input.count() == 1) continue;
        const int inner = CountIn(input, depth - 1);
        count = Adds(x) ? std::min(count + inner, kMostMasks) : std::max(count, inner);
      }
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
    for (Value& input : inputs) input = Shrunk(input, size);
    const Attrs attrs = WritesMask(x) ? x.attrs().With({x.is(kPad) ? kPadValue : kMinValue, -size}) : x.attrs();
    return result = CloneWith(x, std::move(inputs), attrs);
  }

  // Attention finds its wholly masked rows by testing the mask's maximum for an overflow, which HTP is given as
  // maximum * -0.5 >= kMaxFp16 / 2. This is that test on the smaller mask, so that the larger is not computed as well.
  // Null for any other node.
  Value TestOnShrunk(Value node) const {
    static const Pattern mask = Any(), maximum = Is(kReduceMax, {mask});
    static const Pattern test = Is(kGreaterEqual, {maximum * Near(-0.5), Near(kMaxFp16 / 2)});
    Match match;
    if (!match.Try(test, node)) return {};
    const auto found = shrunk_.lower_bound({match[mask]->id, 0});
    if (found == shrunk_.end() || found->first.first != match[mask]->id) return {};
    return GreaterEqual(CloneWith(match[maximum], {found->second}) * -0.5, found->first.second / 2);
  }

 private:
  static constexpr int kMostMasks = 8;
  std::map<int, int> counts_;
  std::map<std::pair<int, double>, Value> shrunk_;
};

}  // namespace

void LeaveRoomBelowMasks(Graph& graph) {
  MaskFinder masks;
  Transform(graph, [&](Value node, Values inputs) {
    const int count = node.is(kSoftmax) ? masks.CountIn(inputs[0]) : 0;
    // fp16 holds a multiple of 32 exactly.
    if (count > 0) inputs[0] = masks.Shrunk(inputs[0], 32 * std::floor(kDeepestMask / 32 / count));
    node->inputs = std::move(inputs);
    return node;
  });
  ApplyRewrites(graph, {{"test_shrunk_mask", {kGreaterEqual}, [&](Value node) { return masks.TestOnShrunk(node); }}});
}

}  // namespace hb
