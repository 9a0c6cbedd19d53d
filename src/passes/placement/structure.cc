#include "passes/placement/structure.h"

#include "ir/op_table.h"
#include "ir/quantized.h"
#include "ir/work.h"
#include "passes/placement/roles.h"

namespace hb {
namespace {

using enum Op;

// fp16 holds every whole number up to this one.
constexpr double kLastWhole = 2048;

// Whether the node is cheap enough to run on the host without a second thought.
bool IsLight(Value node) {
  constexpr int64_t kOuterProduct = 4;
  constexpr Op kOps[] = {kReshape, kTranspose, kSlice,     kConcat,     kTile,          kPad,
                         kCumSum,  kReduceSum, kReduceMax, kReduceMean, kResizeNearest, kResizeBilinear};
  if (TouchesQuant(node)) return false;
  if (node.is(kMatMul)) return TermsOf(node) <= kOuterProduct;
  if (node.is(kGather)) return node.input(1).is_constant();
  return Has(node.op(), kElementwise) || std::ranges::count(kOps, node.op()) > 0;
}

// Whether the node ends a network's layer, and so is no part of the arithmetic on coordinates that follows.
bool IsActivation(Value node) {
  constexpr Op kOps[] = {kRelu, kSigmoid, kTanh, kGelu, kHardSwish, kSoftplus, kElu, kPrelu, kErf};
  return std::ranges::count(kOps, node.op()) > 0;
}

bool IsIntegerType(Value value) { return !IsFloat(value.dtype()) && value.dtype() != DType::kBool && !value.quant(); }

class ExactValueFinder {
 public:
  ExactValueFinder(const Graph& graph, const Values& order, const std::vector<Interval>& intervals)
      : order_(order), intervals_(intervals), facts_(graph.size()), reasons_(graph.size()) {
    for (Value node : order) LearnFromOperands(node);
    for (Value output : graph.outputs) facts_[output->id].is_shown = true;
    for (auto it = order.rbegin(); it != order.rend(); ++it) LearnFromUser(*it);
  }

  std::vector<std::string_view> Run() {
    for (Value node : order_) {
      if (const std::string_view reason = WhyExact(node); !reason.empty()) MarkWithSources(node, reason);
    }
    for (Value node : order_) MarkIfItReadsExactValues(node);
    return std::move(reasons_);
  }

 private:
  struct Facts {
    bool is_plain = false;   // only light nodes lie between it and the inputs
    bool is_place = false;   // it is worked out from the place of a largest value
    bool is_count = false;   // it is a float that is worked out from large integers, or from a running sum
    bool is_spread = false;  // it is worked out from a few numbers times a table of constants, as angles are
    bool is_index = false;   // it is an integer that leads to an index into a long axis
    bool is_shown = false;   // it reaches an output unchanged
  };

  double ReachOf(Value value) const { return Magnitude(intervals_[value->id]); }
  bool AnyOperand(Value node, bool Facts::*fact) const {
    return std::ranges::any_of(node->inputs, [&](Value input) { return facts_[input->id].*fact; });
  }

  void LearnFromOperands(Value node) {
    constexpr double kPixel = 256;
    constexpr int64_t kShortSum = 32;
    Facts& facts = facts_[node->id];
    facts.is_place = node.is(kArgMax) || node.is(kArgMin) || node.is(kTopKIndices);
    facts.is_plain = node->inputs.empty();
    if (node->inputs.empty() || !IsLight(node)) return;
    facts.is_plain = std::ranges::all_of(node->inputs, [&](Value input) { return facts_[input->id].is_plain; });
    facts.is_place = IsIntegerType(node) && AnyOperand(node, &Facts::is_place);
    if (!IsFloat(node.dtype()) || ReachOf(node) <= 2) return;
    Value x = node.input(0);
    const bool is_cast = node.is(kCast) && IsIntegerType(x) && SizeOf(x.dtype()) >= 4 && ReachOf(x) > kPixel;
    facts.is_count = AnyOperand(node, &Facts::is_count) ||
                     (is_cast && (facts_[x->id].is_plain || facts_[x->id].is_place)) ||
                     (node.is(kCumSum) && node.dim(static_cast<int>(node.attrs().Int(AttrKey::kAxis))) > kShortSum);
    const bool multiplies = node.is(kMul) || node.is(kDiv) || node.is(kMatMul);
    facts.is_spread =
        AnyOperand(node, &Facts::is_spread) || (multiplies && x.is_constant() != node.input(1).is_constant() &&
                                                node.count() > node.input(x.is_constant()).count());
  }

  void LearnFromUser(Value user) {
    // Within this length, fp16 resolves a coordinate to about a hundredth of a pixel of a square image.
    constexpr int64_t kShortAxis = 64;
    if (const Ints sizes = IndexedSizes(user); !sizes.empty() && Product(sizes) > kShortAxis) {
      facts_[user.input(1)->id].is_index = true;
    }
    const bool moves = Has(user.op(), kMovesValues) || user.is(kConcat);
    for (Value input : user->inputs) {
      if (facts_[user->id].is_index && IsIntegerType(input) && IsLight(user)) facts_[input->id].is_index = true;
      if (facts_[user->id].is_shown && moves) facts_[input->id].is_shown = true;
    }
  }

  // Why the node would show the rounding of its operands; empty if it would not.
  std::string_view WhyExact(Value node) const {
    // Up to these sizes, fp16's steps are small beside a turn, and beside a whole number.
    constexpr double kSmallAngle = 8, kSmallNumber = 32;
    if (node->inputs.empty() || TouchesQuant(node)) return {};
    Value x = node.input(0);
    const Facts& operand = facts_[x->id];
    if (node.is(kCast) && operand.is_place && IsFloat(node.dtype())) {
      return facts_[node->id].is_shown && ReachOf(x) > kLastWhole ? "indices that are held in floats" : "";
    }
    if (!IsFloat(x.dtype())) return {};
    if (node.is(kSin) || node.is(kCos)) {
      return (operand.is_count || operand.is_spread) && ReachOf(x) > kSmallAngle ? "angles or phases" : "";
    }
    const bool to_integer = node.is(kCast) && IsIntegerType(node);
    if (to_integer && facts_[node->id].is_index) return "ids or coordinates that are held in floats";
    if (!AnyOperand(node, &Facts::is_count)) return {};
    constexpr std::string_view kCounts = "positions or running sums";
    if (to_integer || node.is(kFloor) || node.is(kCeil) || node.is(kRound) || node.is(kFmod)) {
      return ReachOf(x) > kSmallNumber ? kCounts : "";
    }
    if (node->inputs.size() != 2 || std::min(ReachOf(x), ReachOf(node.input(1))) <= kLastWhole) return {};
    const bool is_distance = node.is(kSub) && operand.is_count && facts_[node.input(1)->id].is_count;
    return is_distance || node.dtype() == DType::kBool ? kCounts : "";
  }

  // Marks the node and the light nodes that lead to it. Where those start from a layer's result, only the last few
  // belong to the coordinates.
  void MarkWithSources(Value last, std::string_view reason) {
    constexpr int kStepsFromLayer = 16;
    for (std::vector<std::pair<Value, int>> pending{{last, 0}}; !pending.empty();) {
      const auto [node, steps] = pending.back();
      pending.pop_back();
      if (!reasons_[node->id].empty()) continue;
      reasons_[node->id] = reason;
      for (Value input : node->inputs) {
        const Facts& facts = facts_[input->id];
        if (input->inputs.empty() || !IsLight(input)) continue;
        if (facts.is_plain || facts.is_count || (steps < kStepsFromLayer && !IsActivation(input))) {
          pending.emplace_back(input, facts.is_count ? 0 : steps + 1);
        }
      }
    }
  }

  // What is worked out from exact values stays exact until it is small, as a sine is, or the fraction of a coordinate.
  void MarkIfItReadsExactValues(Value node) {
    if (node->inputs.empty() || !reasons_[node->id].empty() || !IsLight(node)) return;
    std::string_view reason;
    for (Value input : node->inputs) {
      if (reasons_[input->id].empty() && !facts_[input->id].is_plain) return;
      if (!reasons_[input->id].empty() && ReachOf(input) > 2) reason = reasons_[input->id];
    }
    if (!reason.empty()) MarkWithSources(node, reason);
  }

  const Values& order_;
  const std::vector<Interval>& intervals_;
  std::vector<Facts> facts_;
  std::vector<std::string_view> reasons_;
};

}  // namespace

std::vector<std::string_view> FindExactValues(const Graph& graph, const Values& order,
                                              const std::vector<Interval>& intervals) {
  return ExactValueFinder(graph, order, intervals).Run();
}

}  // namespace hb
