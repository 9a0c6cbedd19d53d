#include "session/detour.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

#include "base/text.h"
#include "partition/partitioning.h"
#include "partition/steering.h"

namespace hb {
namespace {

// Enough for a switch. A third value suggests a length or a position, whose values do not end.
constexpr size_t kMostWholeSettings = 2;

// The nodes of each piece, in an order that they can run in. A steered If is alone in its piece.
std::vector<std::vector<int>> CutAtSteered(const onnx::Model& model, const Refusals& apart) {
  const std::vector<int> levels = LevelsOf(model, apart);
  std::vector<int> order(levels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int index) { return levels[index]; });
  const auto is_alone = [&](int index) { return apart[index] && model.main.nodes[index].op == "If"; };
  std::vector<std::vector<int>> pieces;
  for (int last = -1; const int index : order) {
    if (last < 0 || levels[index] != levels[last] || is_alone(index) || is_alone(last)) pieces.emplace_back();
    pieces.back().push_back(last = index);
  }
  return pieces;
}

// The nodes as a model of their own. It has no outputs if nothing else reads them.
onnx::Model ModelOf(const onnx::Model& whole, const std::vector<int>& nodes) {
  std::set<int> wanted(whole.main.outputs.begin(), whole.main.outputs.end()), known;
  for (int index = 0; const onnx::Node& node : whole.main.nodes) {
    if (std::ranges::binary_search(nodes, index++)) continue;
    for (const int id : OperandsOf(node)) wanted.insert(id);
  }
  onnx::Model model{.values = whole.values, .digest = whole.digest};
  for (const int index : nodes) {
    const onnx::Node& node = model.main.nodes.emplace_back(whole.main.nodes[index]);
    for (const int id : OperandsOf(node)) {
      if (known.insert(id).second && !model.values[id].constant) model.main.inputs.push_back(id);
    }
    for (const int id : node.outputs) {
      known.insert(id);
      if (wanted.contains(id)) model.main.outputs.push_back(id);
    }
  }
  // The weights of other pieces would be written into this one's session on the host.
  for (const int id : wanted) {
    if (!known.contains(id)) model.values[id].constant = nullptr;
  }
  onnx::NameNodes(model);
  return model;
}

// `follows` says of each value whether it follows from shapes. `is_apart` is for nodes that the settings reach.
Piece PieceOf(onnx::Model model, const std::vector<bool>& follows, bool is_apart) {
  const SourceFinder finder(model);
  std::set<int> needed;
  for (size_t index = 0; is_apart && index < model.main.nodes.size(); ++index) {
    const Sources sources = finder.Of(model.main.nodes[index]).value_or(Sources());
    needed.insert(sources.inputs.begin(), sources.inputs.end());
  }
  // An If that needs only its condition has two forms at most, so it stays on the backend.
  const onnx::Node& first = model.main.nodes[0];
  const bool is_switch =
      first.op == "If" && std::ranges::all_of(needed, [&](int id) { return follows[id] || id == first.inputs[0]; });
  Piece piece{.is_on_host = is_apart && !is_switch};
  for (const int id : model.main.inputs) piece.specialized.push_back(follows[id] || needed.contains(id));
  piece.subgraph = SubgraphOf(std::move(model));
  return piece;
}

}  // namespace

Detour::Detour(Subgraph subgraph, Steering steering, std::vector<bool> from_shapes,
               std::function<RunFunction(Piece)> open, Diagnostics& diagnostics)
    : subgraph_(std::move(subgraph)),
      steering_(std::move(steering)),
      from_shapes_(std::move(from_shapes)),
      open_(std::move(open)),
      diagnostics_(diagnostics) {}

bool Detour::StaysWhole(std::span<const InputTensor> inputs) {
  std::string bytes;
  for (const size_t place : steering_.inputs) {
    const TensorType type = inputs[place].type();
    if (type.count() > kMaxSpecializedElements) return false;
    if (type.count() > 0) bytes.append(static_cast<const char*>(inputs[place].data), type.bytes());
  }
  if (whole_.size() < kMostWholeSettings) whole_.insert(bytes);
  return whole_.contains(bytes);
}

void Detour::OpenPieces() {
  const onnx::Model& model = *subgraph_.model;
  std::vector<int> sizes;
  for (size_t place = 0; place < from_shapes_.size(); ++place) {
    if (from_shapes_[place]) sizes.push_back(model.main.inputs[place]);
  }
  Refusals apart(model.main.nodes.size());
  const std::vector<bool> follows = FollowsFromShapes(model, apart, sizes);
  const SourceFinder finder(model);
  for (const int steered : steering_.nodes) {
    // The arithmetic on the settings goes to the host too, where a ratio is not rounded to fp16.
    std::vector<int> nodes = finder.Of(model.main.nodes[steered]).value_or(Sources()).nodes;
    std::erase_if(nodes, [&](int index) {
      return std::ranges::all_of(model.main.nodes[index].outputs, [&](int id) { return id < 0 || follows[id]; });
    });
    nodes.push_back(steered);
    for (const int index : nodes) apart[index] = {RefusalKind::kDataDependentInput, ""};
  }
  std::vector<Step> steps;
  for (const std::vector<int>& nodes : CutAtSteered(model, apart)) {
    onnx::Model part = ModelOf(model, nodes);
    if (part.main.outputs.empty()) continue;
    Step& step = steps.emplace_back(Step{part.main.inputs, part.main.outputs});
    step.run = open_(PieceOf(std::move(part), follows, apart[nodes[0]].has_value()));
  }
  steps_ = std::move(steps);

  std::vector<std::string> inputs, nodes;
  inputs.reserve(steering_.inputs.size());
  nodes.reserve(steering_.nodes.size());
  for (const size_t place : steering_.inputs) inputs.push_back(subgraph_.input_names[place]);
  for (const int index : steering_.nodes) nodes.push_back(fmt::format("'{}'", model.main.nodes[index].name));
  diagnostics_.WarnOnce(fmt::format(
      "The value of {} keeps changing, so {} is not compiled for each. For further values it runs in {} pieces, and "
      "the host computes {} or chooses the branch.",
      Enumerate(inputs, 6), subgraph_.name, steps_.size(), Enumerate(nodes, 6)));
}

bool Detour::Run(const RunArgs& args) {
  {
    const std::lock_guard lock(mutex_);
    if (StaysWhole(args.inputs)) return false;
    if (steps_.empty()) OpenPieces();
  }
  const onnx::Body& body = subgraph_.model->main;
  std::map<int, InputTensor> tensors;
  for (size_t place = 0; place < body.inputs.size(); ++place) tensors.emplace(body.inputs[place], args.inputs[place]);
  std::vector<HeldOutputs> held(steps_.size());
  for (size_t number = 0; number < steps_.size(); ++number) {
    const Step& step = steps_[number];
    std::vector<InputTensor> inputs;
    inputs.reserve(step.inputs.size());
    for (const int id : step.inputs) inputs.push_back(tensors.at(id));
    step.run(RunArgsInto(inputs, held[number], args.pool));
    for (const auto& [place, tensor] : held[number]) {
      tensors.emplace(step.outputs[place], InputTensor{tensor.type.dtype, tensor.type.shape, tensor.bytes.data()});
    }
  }
  // The outputs are written last, since the caller may have bound one to an input.
  for (size_t place = 0; place < body.outputs.size(); ++place) {
    const auto& [dtype, shape, data] = tensors.at(body.outputs[place]);
    const TensorType type(dtype, {shape.begin(), shape.end()});
    void* target = args.output(place, type);
    if (type.count() > 0) std::memcpy(target, data, type.bytes());
  }
  return true;
}

}  // namespace hb
