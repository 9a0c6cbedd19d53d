#include "passes/integer_ports.h"

#include <cmath>
#include <set>

#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/retype.h"

namespace hb {
namespace {

// Float32 holds every integer up to this size.
constexpr int64_t kExactInFloat = 1 << 24;

// A constant that rounding cannot bring a larger integer near.
bool IsSmallNumber(Value x) { return std::abs(ScalarOf(x).value_or(INFINITY)) <= 1 << 16; }

bool HoldsSmallIntegers(Value x) {
  while (x.is(Op::kCast) || Has(x.op(), kMovesValues)) x = x.input(0);
  const bool is_place = x.is(Op::kArgMax) || x.is(Op::kArgMin) || x.is(Op::kTopKIndices);
  return x.dtype() == DType::kBool || (is_place && x.input(0).count() <= kExactInFloat);
}

// Whether it would show in `user` if its operand at `index` were rounded to float32. `is_exact` says that of the
// user's own result.
bool ShowsRounding(Value user, size_t index, bool is_exact) {
  using enum Op;
  const bool takes_indices = user.is(kGather) || user.is(kGatherElements) || user.is(kGatherNd) ||
                             user.is(kScatterElements) || user.is(kScatterNd);
  if (takes_indices && index == 1) return std::ranges::max(user.input(0).shape()) > kExactInFloat;
  if (user.is(kCast)) return is_exact && !IsFloat(user.dtype()) && user.dtype() != DType::kBool;
  if (Has(user.op(), kMovesValues) || user.is(kConcat) || user.is(kPad) || user.is(kSelect) || user.is(kMul)) {
    return is_exact;
  }
  if (user->inputs.size() != 2 || !IsSmallNumber(user.input(1 - index))) return true;
  if (user.dtype() == DType::kBool) return false;
  return is_exact || !(user.is(kAdd) || user.is(kSub) || user.is(kMin) || user.is(kMax));
}

// The indices of the inputs whose every bit may count.
std::set<int64_t> ExactInputs(const Graph& graph) {
  std::vector<bool> is_exact(graph.size());
  for (Value output : graph.outputs) is_exact[output->id] = true;
  std::set<int64_t> inputs;
  Values order = graph.Order();
  std::reverse(order.begin(), order.end());
  for (Value node : order) {
    if (node.is(Op::kInput) && is_exact[node->id]) inputs.insert(node.attrs().Int(Key::kIndex));
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (!IsFloat(node.input(i).dtype()) && ShowsRounding(node, i, is_exact[node->id]))
        is_exact[node.input(i)->id] = true;
    }
  }
  return inputs;
}

}  // namespace

void NarrowInt64ForHtp(Graph& graph) {
  const std::set<int64_t> exact = ExactInputs(graph);
  std::vector<bool> is_cast;
  for (Value output : graph.outputs) is_cast.push_back(output.dtype() == DType::kInt64 && HoldsSmallIntegers(output));
  std::set<int64_t> wide;
  for (Value input : graph.Inputs()) {
    const int64_t index = input.attrs().Int(Key::kIndex);
    if (input.dtype() == DType::kInt64 && !exact.contains(index)) wide.insert(index);
  }
  Retype(graph, [](DType dtype) { return dtype == DType::kInt64 ? DType::kInt32 : dtype; });
  Transform(graph, [&](Value node, Values inputs) {
    if (node.is(Op::kInput) && wide.contains(node.attrs().Int(Key::kIndex))) {
      return Cast(Relabel(node, {DType::kInt64, node.shape()}), DType::kInt32);
    }
    return inputs == node->inputs ? node : Remake(node, std::move(inputs));
  });
  for (size_t i = 0; i < is_cast.size(); ++i) {
    if (is_cast[i]) graph.outputs[i] = Cast(graph.outputs[i], DType::kInt64);
  }
}

}  // namespace hb
