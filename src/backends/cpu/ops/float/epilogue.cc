#include "backends/cpu/ops/float/epilogue.h"

#include "backends/cpu/ops/float/layers.h"
#include "backends/cpu/ops/float/selectors.h"

namespace hb::cpu {
namespace {

using enum Op;

// Elementwise nodes of one shape, of which only the last is used elsewhere.
struct Region {
  struct Leaf {
    Value value;
    int uses;  // by the region
  };
  Values nodes;
  std::vector<Leaf> leaves;

  explicit Region(Value root) {
    leaves.reserve(kMaxProgramInputs);
    Add(root);
    for (size_t i = 0; i < leaves.size() && nodes.size() < kMaxProgramNodes; ++i) {
      const auto [value, uses] = leaves[i];
      if (uses < value->uses || value.shape() != root.shape() || !IsProgrammableInside(value) ||
          leaves.size() + value->inputs.size() - 1 > kMaxProgramInputs) {
        continue;
      }
      leaves.erase(leaves.begin() + i);
      Add(value);
      i = -1;
    }
    std::reverse(nodes.begin(), nodes.end());
  }

  void Add(Value node) {
    nodes.push_back(node);
    for (Value input : node->inputs) {
      const auto leaf = std::find_if(leaves.begin(), leaves.end(), [&](const Leaf& old) { return old.value == input; });
      ++(leaf == leaves.end() ? leaves.emplace_back(Leaf{input, 0}) : *leaf).uses;
    }
  }
};

// Whether a row and a column of `result` are enough to find the element of `operand`.
bool FollowsRows(Value operand, Value result) {
  const int64_t rows = operand.rank() == 0 ? 1 : operand.count() / operand.dim(-1);
  return rows == 1 || rows == result.count() / result.dim(-1);
}

// Takes the only user of tail.clamped out of tail.rest, if `test` accepts it.
Value Peel(Tail& tail, auto test) {
  const auto user = std::find_if(tail.rest.begin(), tail.rest.end(), [&](Value node) {
    return std::count(node->inputs.begin(), node->inputs.end(), tail.clamped) == tail.clamped->uses;
  });
  if (user == tail.rest.end() || !IsAllFloat(*user) || !test(*user)) return {};
  tail.clamped = *user;
  tail.rest.erase(user);
  return tail.clamped;
}

void PeelResidualAndClamp(Tail& tail) {
  Peel(tail, [&](Value node) {
    if (!node.is(kAdd) || IsDepthwise(tail.layer) || IsPool(tail.layer)) return false;
    const Value other = node.input(node.input(0) == tail.clamped ? 1 : 0);
    const bool is_outside = other != tail.clamped && std::count(tail.rest.begin(), tail.rest.end(), other) == 0;
    if (is_outside && other.shape() == node.shape()) tail.residual = other;
    return static_cast<bool>(tail.residual);
  });
  const Value clamp = Peel(tail, [](Value node) { return node.is(kRelu) || node.is(kClip); });
  if (clamp.is(kRelu)) tail.bounds.low = 0;
  if (clamp.is(kClip)) {
    tail.bounds = {static_cast<float>(clamp.attrs().Real(Key::kMinValue)),
                   static_cast<float>(clamp.attrs().Real(Key::kMaxValue))};
  }
}

std::optional<Tail> TailOf(const Region& region, bool (*is_layer)(Value), Values& nodes) {
  const Value root = region.nodes.back();
  if (root.dtype() != DType::kFloat32 || root.rank() == 0) return std::nullopt;
  Tail tail{.result = root};
  for (const auto& [leaf, uses] : region.leaves) {
    if (!FollowsRows(leaf, root)) return std::nullopt;
    if (uses < leaf->uses || leaf.shape() != root.shape() || leaf.dtype() != DType::kFloat32) continue;
    // A Gemm comes between reshapes.
    const Value layer = leaf.is(kReshape) && leaf.input(0)->uses == 1 ? leaf.input(0) : leaf;
    if (!is_layer(layer) || layer.dim(-1) != root.dim(-1) || (tail.layer && tail.layer->id > layer->id)) continue;
    tail.layer = layer;
    tail.clamped = leaf;
  }
  if (!tail.layer) return std::nullopt;
  nodes.insert(nodes.end(), region.nodes.begin(), region.nodes.end() - 1);
  nodes.push_back(tail.layer);
  if (tail.clamped != tail.layer) nodes.push_back(tail.clamped);
  tail.rest = region.nodes;
  PeelResidualAndClamp(tail);
  return tail;
}

void EmitElementwise(const Values& nodes, Builder& builder) {
  Values inputs;
  Program program(nodes, inputs);
  std::array<const View*, kMaxOperands> views;
  Value spent;
  for (size_t i = 0; i < inputs.size(); ++i) {
    views[i] = &builder.Read(inputs[i]);
    const bool may_overwrite = inputs[i].count() == nodes.back().count() && !inputs[i]->inputs.empty();
    if (may_overwrite && (!spent || inputs[i]->uses < spent->uses)) spent = inputs[i];
  }
  views[inputs.size()] = &builder.Write(nodes.back(), Layout::kInner, spent);
  builder.AddStep("elementwise", [nest = Nest({views.data(), inputs.size() + 1}), program = std::move(program),
                                  last = inputs.size()](const Run& run) {
    nest.ForEachBlock(run, program.cost(), [&](const Blocks& blocks, int64_t rows, int64_t columns) {
      program.Run(run.machine.floats, blocks.data(), blocks[last], rows, columns);
    });
  });
}

}  // namespace

std::optional<Tail> FindTail(Value node, bool (*is_layer)(Value), Values& nodes) {
  if (is_layer(node)) return Tail{.layer = node, .result = node};
  return IsProgrammable(node) ? TailOf(Region(node), is_layer, nodes) : std::nullopt;
}

Emit SelectWithTail(Value node, Selection& selection) {
  if (IsLayer(node)) return SelectLayer({.layer = node, .result = node}, selection);
  if (!IsProgrammable(node)) return nullptr;
  Region region(node);
  if (auto tail = TailOf(region, IsLayer, selection.absorbed)) return SelectLayer(std::move(*tail), selection);
  selection.absorbed.insert(selection.absorbed.end(), region.nodes.begin(), region.nodes.end() - 1);
  return [nodes = std::move(region.nodes)](Builder& builder) { EmitElementwise(nodes, builder); };
}

Epilogue::Epilogue(Builder& builder, const Tail& tail, Value bias_operand)
    : bias(builder.ReadDense(bias_operand)), bounds(tail.bounds) {
  if (tail.residual) residual = builder.ReadRows(tail.residual);
  if (tail.rest.empty()) return;
  Values inputs{tail.clamped};
  program_ = Program(tail.rest, inputs);
  for (size_t i = 1; i < inputs.size(); ++i) {
    const Value input = inputs[i];
    const Matrix matrix = builder.ReadRows(input);
    const int64_t columns = input.rank() == 0 ? 1 : input.dim(-1);
    operands_.push_back({matrix.at, static_cast<int64_t>(SizeOf(input.dtype())),
                         input.count() > columns ? matrix.stride : 0, columns > 1 ? 1 : 0});
  }
}

void Epilogue::Finish(const Run& run, const Rows<>& result, Range rows, Range columns) const {
  if (program_.empty()) return;
  Blocks blocks;
  blocks[0] = {result[rows.begin] + columns.begin, result.stride, 1};
  for (size_t i = 0; i < operands_.size(); ++i) {
    const auto& [at, size, row_stride, column_stride] = operands_[i];
    const int64_t first = rows.begin * row_stride + columns.begin * column_stride;
    blocks[i + 1] = {run.Get<std::byte>(at) + first * size, row_stride, column_stride};
  }
  program_.Run(run.machine.floats, blocks.data(), blocks[0], rows.size(), columns.size());
}

}  // namespace hb::cpu
