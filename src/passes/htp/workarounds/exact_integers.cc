#include "passes/htp/workarounds/exact_integers.h"

#include <cmath>
#include <set>

#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/legalize/retype.h"

namespace hb {
namespace {

// An index that float32 rounds is out of range for any axis up to this size, even after a small number is added to it.
// So the rounding of indices matters only for longer axes.
constexpr int64_t kLongestAxis = 1 << 23;

// Whether `x` is a scalar constant so far below 2^24 that rounding cannot bring a larger integer near it.
bool IsSmallNumber(Value x) { return std::abs(ScalarOf(x).value_or(INFINITY)) <= 1 << 22; }

// Whether `x` is known to hold only booleans or indices, which float32 represents exactly.
bool HoldsSmallIntegers(Value x) {
  while (x.is(Op::kCast) || Has(x.op(), kMovesValues)) x = x.input(0);
  const bool is_place = x.is(Op::kArgMax) || x.is(Op::kArgMin) || x.is(Op::kTopKIndices);
  return x.dtype() == DType::kBool || (is_place && x.input(0).count() <= kLongestAxis);
}

// Whether it would matter to `user` if its operand at `index` were rounded to float32. `is_exact` says whether the
// user's own result must be exact.
bool ShowsRounding(Value user, size_t index, bool is_exact) {
  using enum Op;
  const bool takes_indices = user.is(kGather) || user.is(kGatherElements) || user.is(kGatherNd) ||
                             user.is(kScatterElements) || user.is(kScatterNd);
  if (takes_indices && index == 1) return std::ranges::max(user.input(0).shape()) > kLongestAxis;
  if (user.is(kCast)) return is_exact && !IsFloat(user.dtype()) && user.dtype() != DType::kBool;
  if (Has(user.op(), kMovesValues) || user.is(kConcat) || user.is(kPad) || user.is(kSelect) || user.is(kMul)) {
    return is_exact;
  }
  if (user->inputs.size() != 2 || !IsSmallNumber(user.input(1 - index))) return true;
  if (user.dtype() == DType::kBool) return false;
  return is_exact || !(user.is(kAdd) || user.is(kSub) || user.is(kMin) || user.is(kMax));
}

// For each node id, whether that node's integers must be exact in every bit.
std::vector<bool> ExactValues(const Graph& graph) {
  std::vector<bool> is_exact(graph.size());
  for (Value output : graph.outputs) is_exact[output->id] = true;
  Values order = graph.Order();
  std::reverse(order.begin(), order.end());
  for (Value node : order) {
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      Value input = node.input(i);
      if (!IsFloat(input.dtype()) && ShowsRounding(node, i, is_exact[node->id])) is_exact[input->id] = true;
    }
  }
  return is_exact;
}

// Whether HTP may pass this node's integers through float32, and they may be large enough to be rounded.
bool MayRound(Value node) {
  if (node.dtype() != DType::kInt32 || node.quant() || node.rank() > 4 || HoldsSmallIntegers(node)) return false;
  if (!node.is(Op::kReshape)) return node.is(Op::kConcat) || node.is(Op::kTile);
  Value x = node.input(0);
  return !x.is(Op::kInput) && x.rank() <= 4 && PadRank(x.shape(), 4) != PadRank(node.shape(), 4);
}

}  // namespace

void NarrowInt64ForHtp(Graph& graph) {
  const std::vector<bool> is_exact = ExactValues(graph);
  std::vector<bool> is_cast;
  for (Value output : graph.outputs) is_cast.push_back(output.dtype() == DType::kInt64 && HoldsSmallIntegers(output));
  std::set<int64_t> wide;
  for (Value input : graph.Inputs()) {
    if (input.dtype() == DType::kInt64) wide.insert(input.attrs().Int(AttrKey::kIndex));
  }
  for (Value node : graph.Order()) {
    if (node.is(Op::kInput) && is_exact[node->id]) wide.erase(node.attrs().Int(AttrKey::kIndex));
  }
  Retype(graph, [](DType dtype) { return dtype == DType::kInt64 ? DType::kInt32 : dtype; });
  Transform(graph, [&](Value node, Values inputs) {
    if (node.is(Op::kInput) && wide.contains(node.attrs().Int(AttrKey::kIndex))) {
      return Cast(Reinterpret(node, {DType::kInt64, node.shape()}), DType::kInt32);
    }
    return inputs == node->inputs ? node : CloneWith(node, std::move(inputs));
  });
  for (size_t i = 0; i < is_cast.size(); ++i) {
    if (is_cast[i]) graph.outputs[i] = Cast(graph.outputs[i], DType::kInt64);
  }
}

void MoveIntegersInHalves(Graph& graph) {
  // The divisor that splits off the high bits. It is negative because HTP divides by a positive power of two with a
  // shift, which rounds down and not towards zero.
  constexpr double kUnit = -1024;
  struct Halves {
    Value high, low;
  };
  const std::vector<bool> is_exact = ExactValues(graph);
  std::vector<Halves> halves(graph.size());
  Transform(graph, [&](Value node, Values inputs) {
    if (!is_exact[node->id] || !MayRound(node))
      return inputs == node->inputs ? node : CloneWith(node, std::move(inputs));
    Values high, low;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Halves& part = halves[node.input(i)->id];
      if (!part.high) {
        part.high = inputs[i] / kUnit;
        part.low = inputs[i] - part.high * kUnit;
      }
      high.push_back(part.high);
      low.push_back(part.low);
    }
    const Halves& moved = halves[node->id] = {CloneWith(node, std::move(high)), CloneWith(node, std::move(low))};
    return moved.high * kUnit + moved.low;
  });
}

}  // namespace hb
