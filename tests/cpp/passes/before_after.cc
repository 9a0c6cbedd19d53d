#include "passes/before_after.h"

#include <cmath>

#include "ir/elements.h"

namespace hb {
namespace {

// Computes the graph's output. Its inputs are replaced by constants, so the reference kernels fold every node.
std::vector<double> Evaluate(const Sample& sample) {
  const std::unique_ptr<Graph> graph = Clone(sample.graph);
  Transform(*graph, [&](Value node, Values inputs) {
    if (node.is(Op::kInput)) return graph->Const(node.type(), sample.inputs[node.attrs().Int(AttrKey::kIndex)]);
    if (node.is_constant()) return node;
    Value folded = Fold(graph->Add(node.op(), std::move(inputs), node.attrs(), node.type()));
    return graph->Const(node.type(), Constant::Of(folded->constant->Read()));
  });
  return ReadDoubles(graph->outputs[0]);
}

}  // namespace

Value Sample::Weights(const TensorType& type) {
  std::vector<double> values(type.count());
  for (double& value : values) {
    const double share = random_() * 0x1p-32, low = Lowest(type.dtype);
    value = IsFloat(type.dtype) ? share - 0.5 : std::floor(low + share * (Highest(type.dtype) - low + 1));
  }
  return Tensor(graph, type, values);
}

Value Sample::Input(const TensorType& type) {
  inputs.push_back(Weights(type)->constant);
  return graph.Input(static_cast<int>(inputs.size() - 1), type);
}

Value Sample::Linear(Value x, int64_t outputs) {
  return MatMul(x, Weights({x.dim(-1), outputs})) + Weights(Shape{outputs});
}

Attrs ConvAttrs(Ints stride, Ints pads, Ints dilation, int64_t group) {
  return {{AttrKey::kStride, std::move(stride)},
          {AttrKey::kPadAmount, std::move(pads)},
          {AttrKey::kDilation, std::move(dilation)},
          {AttrKey::kGroup, group}};
}

int CountOf(const Graph& graph, Op op) { return static_cast<int>(std::ranges::count(graph.Order(), op, &Value::op)); }

void ExpectSameAfter(Sample& sample, Value result, double levels, const std::function<void(Graph&)>& change) {
  sample.graph.outputs = {result};
  const std::vector<double> before = Evaluate(sample);
  change(sample.graph);
  EXPECT_TRUE(sample.graph.outputs[0].type() == result.type());
  const std::vector<double> after = Evaluate(sample);
  double largest = 0, error = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    largest = std::max(largest, std::abs(before[i]));
    if (!(std::abs(after.at(i) - before[i]) <= error)) error = std::abs(after[i] - before[i]);
    if (std::isnan(error)) break;
  }
  EXPECT_GT(largest, 0);
  EXPECT_LE(error, IsFloat(result.dtype()) ? 5e-5 * largest : levels) << ToString(sample.graph);
}

std::set<std::string> ExpectSameAfterLowering(Sample& sample, Value result, std::string_view disabled, double steps,
                                              TokenGrid grid) {
  std::set<std::string> applied;
  const auto filter = [&](std::string_view name) {
    if (name != disabled) applied.emplace(name);
    return name != disabled;
  };
  const PassContext context{.capabilities = {.takes_every_primitive = false, .prefers_npu_layouts = true},
                            .validate = [](Value) { return std::optional<Refusal>(); },
                            .warn = [](const std::string&) {},
                            .filter = filter,
                            .token_grid = grid};
  ExpectSameAfter(sample, result, steps, [&](Graph& graph) { Lower(graph, context); });
  return applied;
}

}  // namespace hb
