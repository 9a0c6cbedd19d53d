#include "backends/cpu/select.h"

#include "backends/cpu/loop.h"
#include "backends/cpu/ops/common/selectors.h"
#include "backends/cpu/ops/float/selectors.h"
#include "backends/cpu/ops/quantized/selectors.h"

namespace hb::cpu {
namespace {

constexpr Selector kSelectors[] = {
    SelectLoop,   quantized::Select, SelectMovement,        SelectAttention, SelectLayerOrElementwise, SelectMatMul,
    SelectPool,   SelectNorm,        SelectSoftmax,         SelectReduce,    SelectArgExtreme,         SelectTopK,
    SelectGather, SelectResize,      SelectCachedAttention, SelectIntegers,  SelectReference,
};

struct SelectedFusion {
  Emit emit;
  IndexRange nodes;  // a range of Selection::absorbed
};

}  // namespace

void BuildPlan(const Graph& graph, WeightStore& weights, CpuPlan& plan) {
  const Values order = graph.Order();
  Selection selection{plan.machine, weights};
  Values& covered = selection.absorbed;
  std::vector<bool> is_covered(graph.size());
  std::vector<SelectedFusion> fusions;
  for (auto it = order.rbegin(); it != order.rend(); ++it) {
    const Value node = *it;
    if (node->inputs.empty() || is_covered[node->id]) continue;
    const int64_t first = std::ssize(covered);
    Emit emit;
    for (const Selector* selector = kSelectors; !emit; ++selector) emit = (*selector)(node, selection);
    covered.push_back(node);
    for (size_t i = first; i < covered.size(); ++i) is_covered[covered[i]->id] = true;
    fusions.push_back({std::move(emit), {first, std::ssize(covered)}});
  }

  PlanBuilder builder(plan, weights, graph, order);
  for (auto fusion = fusions.rbegin(); fusion != fusions.rend(); ++fusion) {
    fusion->emit(builder);
    builder.EndFusion(std::span(covered).subspan(fusion->nodes.begin, fusion->nodes.size()));
  }
  builder.Finish(graph.outputs);
}

}  // namespace hb::cpu
