#include "compile/split.h"

#include <fmt/ranges.h>

#include <unordered_map>

#include "compile/shards.h"
#include "ir/ops.h"

namespace hb {
namespace {

std::string LargestTensors(std::span<const Value> nodes) {
  Values largest(std::min<size_t>(3, nodes.size()));
  std::partial_sort_copy(nodes.begin(), nodes.end(), largest.begin(), largest.end(),
                         [](Value a, Value b) { return a.type().bytes() > b.type().bytes(); });
  std::vector<std::string> parts;
  for (Value node : largest) {
    parts.push_back(fmt::format("{} from '{}' ({})", HumanBytes(node.type().bytes()), node.graph().NameOf(node),
                                ToString(node.type().shape)));
  }
  return Enumerate(parts, parts.size());
}

// Appends the nodes [begin, end) as segments for the backend, which are usually one. The time that HTP's compiler takes
// grows much faster than the length of an unrolled recurrence, so a long one is cut between its steps.
void AppendInSteps(const LoweredGraph& lowered, size_t begin, size_t end, std::vector<Segment>& segments) {
  constexpr int64_t kMostRepeatedWeights = int64_t{48} << 20;
  constexpr size_t kMostNodes = 2000;
  std::set<Digest> weights;
  int64_t repeated = 0;
  for (size_t place = begin; lowered.is_compiled_slowly && place < end; ++place) {
    const Value node = lowered.nodes[place];
    if (!node.is(Op::kMatMul) && !node.is(Op::kConv)) continue;
    const Value weight = node.input(1);
    if (!weight.is_constant() || weights.insert(weight->constant->key()).second) continue;
    repeated += weight.count();
    if (repeated <= kMostRepeatedWeights && place - begin <= kMostNodes) continue;
    segments.push_back({std::exchange(begin, place), place});
    weights = {weight->constant->key()};
    repeated = 0;
  }
  if (begin < end) segments.push_back({begin, end});
}

void AppendForBackend(const LoweredGraph& lowered, size_t begin, size_t end, std::vector<Segment>& segments) {
  for (const size_t cut : CutsForWeights(lowered, begin, end))
    AppendInSteps(lowered, std::exchange(begin, cut), cut, segments);
  AppendInSteps(lowered, begin, end, segments);
}

class Splitter {
 public:
  explicit Splitter(const LoweredGraph& lowered)
      : lowered_(lowered), last_use_(lowered.graph->size()), copies_(lowered.graph->size()) {
    for (size_t place = 0; place < lowered.nodes.size(); ++place) {
      for (Value input : lowered.nodes[place]->inputs) last_use_[input->id] = place;
    }
    for (Value output : lowered.graph->outputs) last_use_[output->id] = SIZE_MAX;
    slot_names_ = lowered.subgraph->input_names;
    // An output's port takes the output's name, which is what other clients of a binary look for.
    for (size_t i = 0; i < lowered.outputs.size(); ++i) {
      Value output = lowered.graph->outputs[i];
      ProgramOutput& result = staged_.program.outputs.emplace_back(ProgramOutput{lowered.outputs[i], -1});
      if (!output.is_constant()) {
        result.slot = SlotOf(output, lowered.subgraph->output_names[i]);
      } else {
        result.constant = (output.quant() ? output : Cast(output, result.type.dtype))->constant->Read().view();
      }
    }
  }

  StagedProgram Run(const std::vector<Segment>& segments, SourceNames source_names) {
    for (const Segment& segment : segments) AddStage(segment, source_names);
    for (const auto& [value, check] : lowered_.guards) staged_.program.guards.push_back({SlotOf(value), check});
    staged_.program.inputs = lowered_.inputs;
    staged_.program.slot_count = static_cast<int>(slot_names_.size());
    return std::move(staged_);
  }

 private:
  int SlotOf(Value value, const std::string& name = "") {
    if (value.is(Op::kInput)) {
      const int64_t index = value.attrs().Int(AttrKey::kIndex), crossing = index - std::ssize(lowered_.inputs);
      return crossing < 0 ? static_cast<int>(index) : SlotOf(lowered_.crossings[crossing], name);
    }
    const auto [entry, is_new] = slots_.emplace(value->id, slot_names_.size());
    if (is_new) slot_names_.push_back(name.empty() ? fmt::format("hb_slot{}", entry->second) : name);
    return entry->second;
  }

  void AddStage(const Segment& segment, SourceNames source_names) {
    auto graph = std::make_unique<Graph>();
    graph->origin_names = lowered_.graph->origin_names;
    const size_t number = staged_.graphs.size();
    qnn::GraphNames names{number == 0 ? lowered_.graph_name : fmt::format("{}_stage{}", lowered_.graph_name, number)};
    std::vector<int>& output_slots = staged_.output_slots.emplace_back();
    for (size_t place = segment.begin; place < segment.end; ++place) {
      Value node = lowered_.nodes[place];
      Values inputs = node->inputs;
      for (Value& input : inputs) {
        Value& copy = copies_[input->id];
        if (!copy || &copy.graph() != graph.get()) {
          copy = input.is_constant() ? graph->Const(input.type(), input->constant)
                                     : graph->Input(SlotOf(input), input.type());
        }
        input = copy;
      }
      Value copy = copies_[node->id] = graph->Add(node.op(), std::move(inputs), node.attrs(), node.type());
      copy->origins = node->origins;
      if (last_use_[node->id] < segment.end) continue;
      graph->outputs.push_back(copy);
      names.outputs.push_back(slot_names_[output_slots.emplace_back(SlotOf(node))]);
    }
    names.inputs = slot_names_;
    Stage& stage = staged_.program.stages.emplace_back(Stage{segment.is_on_cpu()});
    stage.is_host_part = segment.is_host_part;
    for (size_t place = segment.begin; place < segment.end; ++place) stage.work += WorkOf(lowered_.nodes[place]);
    stage.largest_tensors =
        LargestTensors(std::span(lowered_.nodes).subspan(segment.begin, segment.end - segment.begin));
    for (Value node : source_names == SourceNames::kKeep ? graph->Order() : Values()) {
      stage.sources.push_back(fmt::to_string(fmt::join(SourcesOf(node), ";")));
    }
    staged_.graphs.push_back({std::move(graph), std::move(names), lowered_.compiler});
  }

  const LoweredGraph& lowered_;
  std::vector<size_t> last_use_;  // by node id, as the index of its last reader among the nodes
  Values copies_;                 // by node id, in the latest graph that has the node
  std::unordered_map<int, int> slots_;
  std::vector<std::string> slot_names_;
  StagedProgram staged_;
};

}  // namespace

std::vector<Segment> SegmentsAroundRefusals(const LoweredGraph& lowered) {
  std::vector<Segment> segments;
  auto refusal = lowered.refusals.begin();
  for (auto [begin, end, is_on_host] : lowered.pieces) {
    for (; refusal != lowered.refusals.end() && refusal->first < end; ++refusal) {
      const auto& [place, reason] = *refusal;
      AppendForBackend(lowered, begin, place, segments);
      segments.push_back({place, begin = place + 1, reason});
    }
    if (is_on_host) {
      segments.push_back({begin, end, std::nullopt, true});
    } else {
      AppendForBackend(lowered, begin, end, segments);
    }
  }
  return segments;
}

StagedProgram SplitGraph(const LoweredGraph& lowered, const std::vector<Segment>& segments, SourceNames source_names) {
  return Splitter(lowered).Run(segments, source_names);
}

void StagedProgram::SetPorts(size_t stage, qnn::GraphPorts ports) {
  for (qnn::Port& port : ports.outputs) port.index = output_slots[stage].at(port.index);
  program.stages[stage].ports = std::move(ports);
}

}  // namespace hb
