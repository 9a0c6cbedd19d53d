#include "passes/legalize/float64.h"

#include "passes/legalize/retype.h"

namespace hb {
namespace {

Values RefusedForFloat64(const Graph& graph) {
  const Values order = graph.Order();
  const auto as_output = [&](Value value) { return std::count(graph.outputs.begin(), graph.outputs.end(), value); };
  const auto is_at_boundary = [&](Value node) {
    Value x = node.input(0);
    if (!node.is(Op::kCast) || !IsFloat(node.dtype()) || !IsFloat(x.dtype())) return false;
    return x.dtype() == DType::kFloat64 ? x.is(Op::kInput) : as_output(node) == node->uses;
  };
  Values casts, others;
  bool passes_through = false;
  for (Value node : order) {
    if (!TouchesFloat64(node)) continue;
    if (node.is(Op::kInput)) passes_through = passes_through || as_output(node) > 0;
    if (!node->inputs.empty()) (is_at_boundary(node) ? casts : others).push_back(node);
  }
  // A float64 input that is also an output would be rounded if the inputs were narrowed, so the casts are refused.
  return others.empty() && passes_through ? casts : others;
}

}  // namespace

bool TouchesFloat64(Value node) {
  const auto is_wide = [](Value value) { return value.dtype() == DType::kFloat64; };
  return is_wide(node) || std::any_of(node->inputs.begin(), node->inputs.end(), is_wide);
}

Rewrites ExceptOnFloat64(Rewrites rules) {
  for (Rewrite& rule : rules) {
    rule.apply = [apply = std::move(rule.apply)](Value node) { return TouchesFloat64(node) ? Value() : apply(node); };
  }
  return rules;
}

bool ComputesInFloat64(const Graph& graph) { return !RefusedForFloat64(graph).empty(); }

void RefuseFloat64(Graph& graph, const PassContext& context) {
  const Values refused = RefusedForFloat64(graph);
  for (Value node : refused) context.refuse(node, NoFloat64());
  const auto computes = [](Value node) { return !node->inputs.empty() && TouchesFloat64(node); };
  if (refused.empty() && std::ranges::any_of(graph.Order(), computes)) {
    Retype(graph, [](DType dtype) { return dtype == DType::kFloat64 ? DType::kFloat32 : dtype; });
  }
}

}  // namespace hb
