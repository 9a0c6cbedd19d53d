// Cutting a draft into the graphs of its stages.
#include <fmt/ranges.h>

#include <unordered_map>

#include "compile/lowered_graph.h"
#include "ir/ops.h"

namespace hb {
namespace {

std::string LargestTensors(std::span<const Value> steps) {
  Values largest(std::min<size_t>(3, steps.size()));
  std::partial_sort_copy(steps.begin(), steps.end(), largest.begin(), largest.end(),
                         [](Value a, Value b) { return a.type().bytes() > b.type().bytes(); });
  std::vector<std::string> parts;
  for (Value node : largest) {
    parts.push_back(fmt::format("{} from '{}' ({})", HumanBytes(node.type().bytes()), node.graph().NameOf(node),
                                ToString(node.type().shape)));
  }
  return Enumerate(parts, parts.size());
}

class Cutter {
 public:
  explicit Cutter(const Draft& draft) : draft_(draft), last_use_(draft.graph->size()), copies_(draft.graph->size()) {
    for (size_t place = 0; place < draft.steps.size(); ++place) {
      for (Value input : draft.steps[place]->inputs) last_use_[input->id] = place;
    }
    slot_names_ = draft.source->input_names;
    // An output's port takes the output's name, which is what other clients of a binary look for.
    for (size_t i = 0; i < draft.outputs.size(); ++i) {
      Value output = draft.graph->outputs[i];
      last_use_[output->id] = SIZE_MAX;
      Result& result = cut_.program.outputs.emplace_back(Result{draft.outputs[i], -1});
      if (!output.is_constant()) {
        result.slot = SlotOf(output, draft.source->output_names[i]);
      } else {
        result.constant = (output.quant() ? output : Cast(output, result.type.dtype))->constant->Read().view();
      }
    }
  }

  Cut Run(const std::vector<Piece>& pieces, bool with_sources) {
    for (const Piece& piece : pieces) AddStage(piece, with_sources);
    cut_.program.inputs = draft_.inputs;
    cut_.program.slot_count = static_cast<int>(slot_names_.size());
    return std::move(cut_);
  }

 private:
  int SlotOf(Value value, const std::string& name = "") {
    if (value.is(Op::kInput)) return static_cast<int>(value.attrs().Int(Key::kIndex));
    const auto [entry, is_new] = slots_.emplace(value->id, slot_names_.size());
    if (is_new) slot_names_.push_back(name.empty() ? fmt::format("hb_slot{}", entry->second) : name);
    return entry->second;
  }

  void AddStage(const Piece& piece, bool with_sources) {
    auto graph = std::make_unique<Graph>();
    graph->origin_names = draft_.graph->origin_names;
    const size_t number = cut_.graphs.size();
    qnn::GraphNames names{number == 0 ? draft_.graph_name : fmt::format("{}_stage{}", draft_.graph_name, number)};
    std::vector<int>& output_slots = cut_.output_slots.emplace_back();
    for (size_t place = piece.begin; place < piece.end; ++place) {
      Value node = draft_.steps[place];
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
      if (last_use_[node->id] < piece.end) continue;
      graph->outputs.push_back(copy);
      names.outputs.push_back(slot_names_[output_slots.emplace_back(SlotOf(node))]);
    }
    names.inputs = slot_names_;
    Stage& stage = cut_.program.stages.emplace_back(Stage{!piece.why_on_cpu.empty()});
    stage.largest_tensors = LargestTensors(std::span(draft_.steps).subspan(piece.begin, piece.end - piece.begin));
    for (Value node : with_sources ? graph->Order() : Values()) {
      stage.sources.push_back(fmt::to_string(fmt::join(SourcesOf(node), ";")));
    }
    cut_.graphs.push_back({std::move(graph), std::move(names), draft_.compiler});
  }

  const Draft& draft_;
  std::vector<size_t> last_use_;  // by node id, as a place in the steps
  Values copies_;                 // by node id, in the latest graph that has the node
  std::unordered_map<int, int> slots_;
  std::vector<std::string> slot_names_;
  Cut cut_;
};

}  // namespace

Cut CutInto(const Draft& draft, const std::vector<Piece>& pieces, bool with_sources) {
  return Cutter(draft).Run(pieces, with_sources);
}

void Cut::SetPorts(size_t stage, qnn::GraphPorts ports) {
  for (qnn::Port& port : ports.outputs) port.index = output_slots[stage].at(port.index);
  program.stages[stage].ports = std::move(ports);
}

}  // namespace hb
