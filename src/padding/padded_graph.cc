#include "padding/padded_graph.h"

#include "ir/op_table.h"
#include "ir/serialize.h"
#include "padding/rules.h"

namespace hb::padding {
namespace {

using enum Op;

Padded PadInput(Padder& p, Value node) {
  Padded x{p.graph.Input(static_cast<int>(node.attrs().Int(AttrKey::kIndex)), node.type())};
  for (int axis = 0; axis < node.rank(); ++axis) x.axes.push_back(p.Plain(node, axis));
  x.finite = IsFloat(node.dtype()) ? Finite::kPadding : Finite::kAll;
  x.zeros = !node.quant() || node.quant()->zero_point() == 0 ? kEveryAxis : 0;
  return x;
}

// The values of a layer's weights and of a large table are not looked at: they are finite, and slow to read.
bool ShowsValuesOf(Value user, Value constant) {
  constexpr int64_t kLargeTable = 1 << 14;
  if (!IsFloat(constant.dtype()) || constant.count() == 0) return false;
  if (Has(user.op(), kElementwise) || user.is(kConcat)) return true;
  return (user.is(kGather) && constant.count() < kLargeTable) || user.is(kGatherElements) || user.is(kGatherNd) ||
         user.is(kScatterElements) || user.is(kScatterNd);
}

void LearnValues(Padder& p, Value constant) {
  Padded x = p[constant];
  x.sign = Sign::kPositive;
  for (size_t sample = 0; sample < p.sample_count(); ++sample) {
    const Bounds bounds = p.BoundsOf(constant, sample);
    x.sign = std::min(x.sign, SignOfNumber(bounds.low));
    if (!IsTame(bounds)) x.finite = x.padded_axes() != 0 ? Finite::kNothing : Finite::kPadding;
  }
  p.Set(constant, std::move(x));
}

// An operator that has no rule may still have a padded batch, or no padding at all.
Padded PadBatch(Padder& p, Value node) {
  Values inputs;
  for (Value input : node->inputs) {
    const Padded x = p.Tamed(p.Compact(p[input], kEveryAxis));
    if ((x.padded_axes() & ~Only(0)) != 0) p.Refuse("we have no rule to pad it");
    inputs.push_back(x.value);
  }
  Padded result{CloneWith(node, std::move(inputs))};
  for (int axis = 0; axis < node.rank(); ++axis) result.axes.push_back(p.Plain(node, axis));
  return result;
}

Padded PadNode(Padder& p, Value node) {
  if (Has(node.op(), kElementwise)) return PadElementwise(p, node);
  // clang-format off
  switch (node.op()) {
    case kInput: return PadInput(p, node);
    case kConstant: return p.Adopt(node);
    case kReshape: return PadReshape(p, node);
    case kTranspose: return PadTranspose(p, node);
    case kSlice: return PadSlice(p, node);
    case kConcat: return PadConcat(p, node);
    case kTile: return PadTile(p, node);
    case kPad: return PadBorder(p, node);
    case kSpaceToDepth: case kDepthToSpace: return PadBlocks(p, node);
    case kGather: return PadGather(p, node);
    case kGatherElements: case kGatherNd: return PadGatherEach(p, node);
    case kScatterElements: case kScatterNd: return PadScatter(p, node);
    case kReduceSum: case kReduceMean: case kReduceMax: case kReduceMin: case kReduceProd:
    case kArgMax: case kArgMin: return PadReduction(p, node);
    case kCumSum: return PadCumSum(p, node);
    case kTopK: case kTopKIndices: return PadTopK(p, node);
    case kSoftmax: case kLogSoftmax: return PadSoftmax(p, node);
    case kLayerNorm: case kRmsNorm: case kInstanceNorm: case kGroupNorm: return PadNorm(p, node);
    case kConv: case kMaxPool: case kAvgPool: return PadWindows(p, node);
    case kTransposeConv: return PadTransposeConv(p, node);
    case kResizeBilinear: return PadResize(p, node);
    case kMatMul: return PadMatMul(p, node);
    case kBlockMatMul: case kLrn: return PadAcrossLastAxis(p, node);
    case kGridSample: return PadBatch(p, node);
    default: p.Refuse("we have no rule to pad it");
  }
  // clang-format on
}

// A last defence against a faulty rule: the layouts must give the sizes that the samples have.
void ExpectSizes(const Padder& p, Value node, const Padded& result) {
  bool holds = result.value.type() == node.type() && std::ssize(result.axes) == node.rank();
  for (int axis = 0; holds && axis < node.rank(); ++axis) {
    Extent extent = p.Fixed(result.axes[axis].empty() ? node.dim(axis) : 1);
    for (const Extent& factor : result.axes[axis])
      std::ranges::transform(extent, factor, extent.begin(), std::multiplies());
    holds = extent == p.ExtentOf(node, axis);
  }
  if (!holds) p.Refuse("its result does not follow the sizes of its operands");
}

// Whole outputs are compared between backends, which may break the ties among padding in different ways. And a small
// one may be a state, which is known again as the next run's input only if both are padded alike.
bool GetsZeros(const Padder& p, Value output, const Padded& result) {
  constexpr int64_t kSmall = 4096;
  if (output->inputs.empty() || LevelsOf(result)) return false;
  return !IsFloat(output.dtype()) || (output.count() <= kSmall && p.outline.dialect != Dialect::kQnnIntegers);
}

// The keys of weights differ from one process to the next, so the outline's constants are known by their places.
Digest DigestOf(const Padder& p) {
  std::unordered_map<int, int> adopted;
  for (Value node : p.outline.nodes()) {
    if (p[node].value.is_constant()) adopted.emplace(p[node].value->id, node->id);
  }
  ByteWriter out;
  for (const Feed& feed : p.feeds) Put(out, feed.type);
  for (Value node : p.graph.Order()) {
    out.Put(node->id);
    Put(out, Call{node.op(), node.attrs(), {}, node.type()});
    for (Value input : node->inputs) out.Put(input->id);
    if (!node.is_constant()) continue;
    const auto source = adopted.find(node->id);
    source != adopted.end() ? out.Put(source->second) : out.Put(Hash(node->constant->Read().view()));
  }
  for (Value output : p.graph.outputs) out.Put(output->id);
  return Hash(out.bytes);
}

}  // namespace

PaddedGraph BuildPaddedGraph(Outline& outline, std::span<const Sample* const> samples, size_t wanted) {
  PaddedGraph padded{std::make_unique<Graph>()};
  Graph& graph = *padded.graph;
  graph.origin_names = outline.graph().origin_names;
  Padder p(outline, samples, wanted, graph);
  const auto begin = [&](Value node) {
    p.current = node;
    graph.current_origins = node->origins;
  };
  for (Value node : outline.nodes()) {
    begin(node);
    for (Value input : node->inputs) {
      if (input.is_constant() && ShowsValuesOf(node, input)) LearnValues(p, input);
    }
    Padded result;
    try {
      result = PadNode(p, node);
    } catch (const InvalidArgument& error) {
      p.Refuse(error.what());
    }
    ExpectSizes(p, node, result);
    result.zeros &= result.padded_axes();
    if (!IsFloat(node.dtype())) result.finite = Finite::kAll;
    if (result.padded_axes() == 0) result.finite = std::min(result.finite, Finite::kPadding);
    p.Set(node, std::move(result));
  }
  for (Value output : outline.graph().outputs) {
    begin(output);
    Padded result = p.Compact(p[output], kEveryAxis);
    graph.outputs.push_back((GetsZeros(p, output, result) ? p.Fill(result, kEveryAxis, 0) : p.Tamed(result)).value);
    Shape& shape = padded.output_shapes.emplace_back();
    for (int axis = 0; axis < output.rank(); ++axis) shape.push_back(p.ExtentOf(output, axis)[wanted]);
  }
  padded.digest = DigestOf(p);
  padded.feeds = std::move(p.feeds);
  return padded;
}

}  // namespace hb::padding
