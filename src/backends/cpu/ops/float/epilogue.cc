#include "backends/cpu/ops/float/epilogue.h"

#include <cmath>

#include "backends/cpu/ops/float/layers.h"
#include "backends/cpu/ops/float/selectors.h"

namespace hb::cpu {
namespace {

using enum Op;

// The largest set of elementwise nodes that ends in a root and fits one program. All have the root's shape, and only
// the root is read from outside.
struct ElementwiseRegion {
  struct RegionInput {
    Value value;
    int uses;  // how often the region reads it
  };
  Values nodes;
  std::vector<RegionInput> leaves;

  explicit ElementwiseRegion(Value root) {
    leaves.reserve(kMaxProgramInputs);
    Add(root);
    for (size_t i = 0; i < leaves.size() && nodes.size() < kMaxProgramNodes; ++i) {
      const auto [value, uses] = leaves[i];
      if (uses < value->uses || value.shape() != root.shape() || !IsFusibleIntermediate(value) ||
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
      const auto leaf =
          std::find_if(leaves.begin(), leaves.end(), [&](const RegionInput& old) { return old.value == input; });
      ++(leaf == leaves.end() ? leaves.emplace_back(RegionInput{input, 0}) : *leaf).uses;
    }
  }
};

// Whether a row and a column of `result` are enough to find the element of `operand`.
bool FollowsRows(Value operand, Value result) {
  const int64_t rows = operand.rank() == 0 ? 1 : operand.count() / operand.dim(-1);
  return rows == 1 || rows == result.count() / result.dim(-1);
}

// Moves one node from the program into the layer's kernel. If the only reader of `match.clamped` is in `match.rest` and
// passes `test`, it is removed from there, becomes `match.clamped` and is returned. Otherwise the result is null.
Value Peel(EpilogueMatch& match, auto test) {
  const auto user = std::find_if(match.rest.begin(), match.rest.end(), [&](Value node) {
    return std::count(node->inputs.begin(), node->inputs.end(), match.clamped) == match.clamped->uses;
  });
  if (user == match.rest.end() || !IsAllFloat(*user) || !test(*user)) return {};
  match.clamped = *user;
  match.rest.erase(user);
  return match.clamped;
}

void PeelResidualAndClamp(EpilogueMatch& match) {
  Peel(match, [&](Value node) {
    if (!node.is(kAdd) || IsWindowOp(match.layer)) return false;
    const Value other = node.input(node.input(0) == match.clamped ? 1 : 0);
    const bool is_outside = other != match.clamped && std::count(match.rest.begin(), match.rest.end(), other) == 0;
    if (is_outside && other.shape() == node.shape()) match.residual = other;
    return static_cast<bool>(match.residual);
  });
  const Value clamp = Peel(match, [](Value node) { return node.is(kRelu) || node.is(kClip); });
  if (clamp.is(kRelu)) match.bounds.low = 0;
  if (clamp.is(kClip)) {
    match.bounds = {static_cast<float>(clamp.attrs().Real(AttrKey::kMinValue)),
                    static_cast<float>(clamp.attrs().Real(AttrKey::kMaxValue))};
  }
}

std::optional<EpilogueMatch> MatchInRegion(const ElementwiseRegion& region, bool (*is_layer)(Value), Values& nodes) {
  const Value root = region.nodes.back();
  if (root.dtype() != DType::kFloat32 || root.rank() == 0) return std::nullopt;
  EpilogueMatch match{.result = root};
  for (const auto& [leaf, uses] : region.leaves) {
    if (!FollowsRows(leaf, root)) return std::nullopt;
    if (uses < leaf->uses || leaf.shape() != root.shape() || leaf.dtype() != DType::kFloat32) continue;
    // ONNX's Gemm is imported as a MatMul between two Reshapes, so the layer may be behind one.
    const Value layer = leaf.is(kReshape) && leaf.input(0)->uses == 1 ? leaf.input(0) : leaf;
    if (!is_layer(layer) || layer.dim(-1) != root.dim(-1) || (match.layer && match.layer->id > layer->id)) continue;
    match.layer = layer;
    match.clamped = leaf;
  }
  if (!match.layer) return std::nullopt;
  nodes.insert(nodes.end(), region.nodes.begin(), region.nodes.end() - 1);
  nodes.push_back(match.layer);
  if (match.clamped != match.layer) nodes.push_back(match.clamped);
  match.rest = region.nodes;
  PeelResidualAndClamp(match);
  return match;
}

void EmitElementwise(const Values& nodes, PlanBuilder& builder) {
  Values inputs;
  ElementwiseProgram program(nodes, inputs);
  std::array<const View*, kMaxOperands> views;
  Value in_place_input;
  for (size_t i = 0; i < inputs.size(); ++i) {
    views[i] = &builder.Read(inputs[i]);
    const bool may_overwrite = inputs[i].count() == nodes.back().count() && !inputs[i]->inputs.empty();
    if (may_overwrite && (!in_place_input || inputs[i]->uses < in_place_input->uses)) in_place_input = inputs[i];
  }
  views[inputs.size()] = &builder.Write(nodes.back(), Layout::kInner, in_place_input);
  builder.AddStep("elementwise", [loop = StridedLoop({views.data(), inputs.size() + 1}), program = std::move(program),
                                  last = inputs.size()](const Run& run) {
    loop.ForEachBlock(run, program.cost(), [&](const Blocks& blocks, int64_t rows, int64_t columns) {
      program.Run(run.machine.floats, blocks.data(), blocks[last], rows, columns);
    });
  });
}

// A dead channel's subnormal bias would slow down every node after it, so it becomes zero. A bias without any normal
// number is kept, since it may be the guard before a logarithm.
Ref ReadBias(PlanBuilder& builder, Value bias) {
  if (!bias.is_constant()) return builder.ReadDense(bias);
  const auto bytes =
      builder.weights().Get<std::byte>(backend::WeightKey("bias").Add(bias->constant->key()).digest(), [&] {
        const Blob source = bias->constant->Read();
        auto copy = Allocate(source.size);
        std::copy_n(source.data(), source.size, copy.get());
        const std::span values(reinterpret_cast<float*>(copy.get()), bias.count());
        if (std::any_of(values.begin(), values.end(), [](float value) { return std::isnormal(value); })) {
          builder.machine().floats.flush(values.data(), bias.count());
        }
        return copy;
      });
  return builder.Keep(bytes, bytes.get());
}

}  // namespace

std::optional<EpilogueMatch> MatchEpilogue(Value node, bool (*is_layer)(Value), Values& nodes) {
  if (is_layer(node)) return EpilogueMatch{.layer = node, .result = node};
  return IsFusibleElementwise(node) ? MatchInRegion(ElementwiseRegion(node), is_layer, nodes) : std::nullopt;
}

Emit SelectLayerOrElementwise(Value node, Selection& selection) {
  if (IsLayer(node)) return SelectLayer({.layer = node, .result = node}, selection);
  if (!IsFusibleElementwise(node)) return nullptr;
  ElementwiseRegion region(node);
  if (auto match = MatchInRegion(region, IsLayer, selection.absorbed)) return SelectLayer(std::move(*match), selection);
  selection.absorbed.insert(selection.absorbed.end(), region.nodes.begin(), region.nodes.end() - 1);
  return [nodes = std::move(region.nodes)](PlanBuilder& builder) { EmitElementwise(nodes, builder); };
}

Epilogue::Epilogue(PlanBuilder& builder, const EpilogueMatch& match, Value bias_operand)
    : bias(ReadBias(builder, bias_operand)), bounds(match.bounds) {
  if (match.residual) residual = builder.ReadRows(match.residual);
  if (match.rest.empty()) return;
  Values inputs{match.clamped};
  program_ = ElementwiseProgram(match.rest, inputs);
  for (size_t i = 1; i < inputs.size(); ++i) {
    const Value input = inputs[i];
    const Matrix matrix = builder.ReadRows(input);
    const int64_t columns = input.rank() == 0 ? 1 : input.dim(-1);
    operands_.push_back({matrix.at, static_cast<int64_t>(SizeOf(input.dtype())),
                         input.count() > columns ? matrix.stride : 0, columns > 1 ? 1 : 0});
  }
}

Gemm::ColdMatrix Epilogue::WholeOperand(const Run& run, int64_t row, int64_t column) const {
  for (const auto& [at, size, row_stride, column_stride] : operands_) {
    if (size == sizeof(float) && row_stride && column_stride)
      return {run.Get(at) + row * row_stride + column, row_stride};
  }
  return {};
}

void Epilogue::Finish(const Run& run, const StridedRows<>& result, IndexRange rows, IndexRange columns) const {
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
