#include "backends/opencl/prepare.h"

#include "backends/common/softmax.h"
#include "backends/opencl/fusion.h"
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/simplify/simplify.h"

namespace hb::opencl {
namespace {

using enum Op;

bool RunsOnQuantizedValues(Value node) {
  if (node.is(kQuantize)) return !node.input(0).quant();
  if (node.is(kDequantize)) return !node.quant() && IsFloat(node.dtype());
  if ((node.is(kReshape) || node.is(kTranspose)) && node.quant() && node.quant()->per_axis()) return true;
  const auto same = [&](Value input) { return input.type().element() == node.type().element(); };
  if (node.is(kConcat)) return std::all_of(node->inputs.begin(), node->inputs.end(), same);
  return Has(node.op(), kMovesValues) && same(node.input(0));
}

// Makes a quantized node compute in floats. An activation is dequantized by the step that makes it, so that only
// weights are ever converted in an inner loop.
Value DequantizeOperands(Value node) {
  if (!TouchesQuant(node) || RunsOnQuantizedValues(node)) return {};
  Values inputs = node->inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Value& input = inputs[i];
    if (!input.quant()) {
      if (IsFloat(input.dtype())) input = Cast(input, DType::kFloat32);
    } else if (input.is_constant() && !(i == 1 && DequantizesItself(node, input))) {
      input = Fold(Dequantize(input));
    } else {
      input = Dequantize(input);
    }
  }
  Value result = Has(node.op(), kDeclaresType) ? inputs[0] : Make(node.op(), std::move(inputs), node.attrs());
  return node.quant() ? Quantize(result, node.type()) : Cast(result, node.dtype());
}

Value Expand(Value node) { return Def(node.op()).expand(node); }

Value PadByGathering(Value pad) { return pad.attrs().Int(AttrKey::kScheme) == kPadConstant ? Value() : Expand(pad); }

Value ExpandDynamicBlocks(Value matmul) {
  const auto constant = [](Value input) { return input.is_constant(); };
  return std::all_of(matmul->inputs.begin() + 1, matmul->inputs.begin() + 4, constant) ? Value() : Expand(matmul);
}

Value NormalizeLastAxis(Value norm) {
  const int64_t width = norm.input(1).count();
  if (norm.attrs().List(AttrKey::kAxes).size() == 1) return {};
  Values inputs = norm->inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = Reshape(inputs[i], i == 0 ? Shape{norm.count() / width, width} : Shape{width});
  }
  return Reshape(Make(norm.op(), std::move(inputs), norm.attrs().With({AttrKey::kAxes, Ints{1}})), norm.shape());
}

Value TopKByIndices(Value top) {
  Value indices = Make(kTopKIndices, top->inputs, top.attrs());
  return Make(kGatherElements, {top.input(0), indices}, {{AttrKey::kAxis, top.rank() - 1}});
}

// A Tile that repeats only axes of size one is a broadcast, and so a view. This rewrites any other Tile in that form,
// by putting an axis of size one before each repeated axis.
Value TileByBroadcasting(Value tile) {
  Value x = tile.input(0);
  Shape split;
  Ints multiples;
  bool broadcasts = true;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t repeats = tile.attrs().List(AttrKey::kMultiples)[axis];
    broadcasts = broadcasts && (repeats == 1 || x.dim(axis) == 1);
    for (const auto& [size, multiple] : {std::pair<int64_t, int64_t>{1, repeats}, {x.dim(axis), 1}}) {
      if (size * multiple == 1) continue;
      split.push_back(size);
      multiples.push_back(multiple);
    }
  }
  return broadcasts ? Value() : Reshape(Tile(Reshape(x, split), multiples), tile.shape());
}

}  // namespace

void Prepare(Graph& graph) {
  static const Rewrites rules = {
      {"in_float", OpsWith(), DequantizeOperands},
      {"expand", {kSpaceToDepth, kDepthToSpace, kInstanceNorm, kGroupNorm, kResizeNearest, kTransposeConv}, Expand},
      {"pad_by_gathering", {kPad}, PadByGathering},
      {"expand_live_blocks", {kBlockMatMul}, ExpandDynamicBlocks},
      {"normalise_last_axis", {kLayerNorm, kRmsNorm}, NormalizeLastAxis},
      {"softmax_on_last_axis", {kSoftmax, kLogSoftmax}, backend::SoftmaxOnLastAxis},
      {"top_k_by_indices", {kTopK}, TopKByIndices},
      {"tile_by_broadcasting", {kTile}, TileByBroadcasting},
  };
  bool may_repeat_work = false;
  ApplyRewrites(graph, rules, [&](std::string_view rule) {
    may_repeat_work = may_repeat_work || rule == "in_float" || rule == "top_k_by_indices";
    return true;
  });
  if (may_repeat_work) MergeCommonNodes(graph);
}

}  // namespace hb::opencl
