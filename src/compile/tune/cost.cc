#include "compile/tune/cost.h"

#include <deque>

#include "compile/shards.h"
#include "compile/split.h"
#include "qnn/codec/tensor.h"

namespace hb {
namespace {

// The profile event in which HTP's compiler gives the upper end of its estimate of cycles.
constexpr uint32_t kUpperEstimate = 2008;

// The median of some runs on zeros, in microseconds. The NPU's time does not depend on the values.
double Time(qnn::Context& context, const qnn::GraphPorts& ports) {
  constexpr size_t kFewestRuns = 5, kMostRuns = 101;
  constexpr double kSeconds = 0.5;
  context.Expect(ports.name);
  std::deque<qnn::OwnedTensor> descriptions;
  std::deque<std::vector<std::byte>> buffers;
  const auto describe = [&](const std::vector<qnn::Port>& side, abi::Role role) {
    std::vector<abi::Tensor> tensors;
    for (const qnn::Port& port : side) {
      abi::Tensor& tensor = tensors.emplace_back(descriptions.emplace_back(port.name, role, port.type, port.id).tensor);
      tensor.size = port.type.bytes();
      tensor.data = buffers.emplace_back(port.type.bytes()).data();
    }
    return tensors;
  };
  std::vector inputs = describe(ports.inputs, abi::Role::kInput), outputs = describe(ports.outputs, abi::Role::kOutput);
  std::vector<double> times;
  for (const auto start = Clock::now();
       times.size() < kFewestRuns || (times.size() < kMostRuns && SecondsSince(start) < kSeconds);) {
    const auto before = Clock::now();
    context.Execute({ports.name, inputs, outputs, nullptr, nullptr, nullptr});
    times.push_back(SecondsSince(before) * 1e6);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void AddEstimates(const std::vector<CompiledStage>& graphs, Trial& trial) {
  double upper = 0;
  for (const CompiledStage& graph : graphs) {
    trial.cost += static_cast<double>(qnn::FindEvent(graph.events, qnn::kEstimatedCycles).value_or(0));
    upper += static_cast<double>(qnn::FindEvent(graph.events, kUpperEstimate).value_or(0));
    trial.unpriced += qnn::FindEvent(graph.events, qnn::kUnpricedOperators).value_or(0);
  }
  if (trial.cost == 0) Fail("the compiler gave no estimate");
  trial.spread = upper / trial.cost;
}

}  // namespace

bool IsPresent(const Target& target) {
  const std::optional<Chip> present = target.backend->PresentChip(target.device.device_id);
  return present && present->soc_model == target.chip.soc_model;
}

int32_t ProxySocFor(const Chip& chip) { return Contains({52, 72, 77}, chip.soc_model) ? 0 : 52; }

Trial MeasureCost(const Toolchain& toolchain, const LoweredGraph& lowered, const Target& target, const Tuning& tuning,
                  double timeout_s) {
  const auto start = Clock::now();
  Trial trial{lowered.config};
  std::vector<Segment> segments = SegmentsAroundRefusals(lowered);
  std::erase_if(segments, [](const Segment& segment) { return segment.is_on_cpu(); });
  StagedProgram staged = SplitGraph(lowered, segments);
  qnn::ContextSettings settings = toolchain.device.SettingsFor(target);
  Target priced = target;
  if (tuning.proxy_soc) {
    priced.chip = ChipNumbered(tuning.proxy_soc);
    priced.device = {tuning.proxy_soc};
    settings = {priced.device};
  }
  std::vector<const StageGraph*> graphs;
  for (StageGraph& graph : staged.graphs) {
    graphs.push_back(&graph);
    int32_t& vtcm_mb = graph.compiler.vtcm_mb;
    if (tuning.proxy_soc) vtcm_mb = std::min(vtcm_mb ? vtcm_mb : target.chip.vtcm_mb, priced.chip.vtcm_mb);
  }
  try {
    std::vector<CompiledStage> compiled;
    for (const Shard& shard : DealIntoShards(graphs, lowered.most_weight_bytes, false)) {
      CompileRequest request{priced, settings, qnn::Profiling::kBasic};
      for (const size_t index : shard.graphs) request.graphs.push_back(graphs[index]);
      const CompileResult result = toolchain.Compile(request, {"a candidate for " + lowered.subgraph->name}, timeout_s);
      compiled.insert(compiled.end(), result.graphs.begin(), result.graphs.end());
      if (!tuning.is_timed) continue;
      qnn::Context context(*target.backend, settings, result.binary, nullptr, nullptr);
      for (const CompiledStage& graph : result.graphs) trial.cost += Time(context, graph.ports);
    }
    if (!tuning.is_timed) AddEstimates(compiled, trial);
  } catch (const CompileInterrupted&) {
    throw;
  } catch (const Error& error) {
    trial.cost = 0;
    trial.refusal = fmt::format("it failed ({})", error.what());
  }
  trial.seconds = SecondsSince(start);
  return trial;
}

}  // namespace hb
