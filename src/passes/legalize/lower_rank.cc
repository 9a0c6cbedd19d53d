// Brings operators down to a backend's highest rank. Each runs between two reshapes, and the reshapes between
// neighboring operators then cancel.
#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/legalize/legalize.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

Value Elementwise(Value node, int max_rank) {
  // Neighboring axes merge when each operand is broadcast along both or along neither. Three axes are kept, since
  // the NPU is fastest on one image, and takes ten times as long over one long row.
  std::vector<Shape> shapes(node->inputs.size());
  int64_t excess = node.rank() - std::ranges::count(node.shape(), 1) - 3;
  int previous = -1;
  for (int axis = 0; axis < node.rank(); ++axis) {
    if (node.dim(axis) == 1) continue;
    const auto size = [&](size_t i) { return PadRank(node.input(i).shape(), node.rank())[axis]; };
    int pattern = 0;
    for (size_t i = 0; i < shapes.size(); ++i) pattern = 2 * pattern + (size(i) == 1);
    const bool merges = pattern == previous && excess > 0;
    excess -= merges;
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (!merges) shapes[i].push_back(1);
      shapes[i].back() *= size(i);
    }
    previous = pattern;
  }
  Values inputs = node->inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = shapes[i].size() <= max_rank ? Reshape(inputs[i], shapes[i])
                                             : Reshape(BroadcastTo(inputs[i], node.shape()), {node.count()});
  }
  return CloneWith(node, std::move(inputs));
}

// Brings one axis forward with a transpose of rank 4. The rule then visits the transpose that is left, until none is of
// too high a rank.
Value TransposeInSteps(Value node) {
  // A volume changes its layout as one tall image, which the NPU does faster than a matrix.
  const Shape& sizes = node.input(0).shape();
  if (node.attrs().List(kPerm) == Ints{0, 2, 3, 4, 1}) {
    return Transpose(Reshape(node.input(0), {sizes[0], sizes[1], sizes[2] * sizes[3], sizes[4]}), kToChannelsLast);
  }
  if (node.attrs().List(kPerm) == Ints{0, 4, 1, 2, 3}) {
    return Transpose(Reshape(node.input(0), {sizes[0], sizes[1] * sizes[2], sizes[3], sizes[4]}), kToChannelsFirst);
  }
  auto [shape, perm] = Coalesce(node.input(0).shape(), node.attrs().List(kPerm));
  Value x = Reshape(node.input(0), shape);
  if (perm.size() <= 4) return Transpose(x, perm);
  Ints step = Iota(0, x.rank());
  const size_t place = std::mismatch(perm.begin(), perm.end(), step.begin()).first - perm.begin();
  const int64_t from = perm[place];
  x = Reshape(x, {Product(shape, 0, place), Product(shape, place, from), shape[from], Product(shape, from + 1)});
  std::rotate(step.begin() + place, step.begin() + from, step.begin() + from + 1);
  return Transpose(Reshape(Transpose(x, {0, 2, 1, 3}), Permute(shape, step)), Permute(Inverse(step), perm));
}

// Applies a Slice, a Pad or a Tile to one axis at a time, at rank 3. The attribute `key` holds some numbers for each
// axis, and `whole(size)` gives the numbers that leave an axis of that size unchanged.
Value AxisByAxis(Value node, AttrKey key, const std::function<Ints(int64_t size)>& whole) {
  Value x = node.input(0);
  Shape shape = x.shape();
  for (int axis = 0; axis < node.rank(); shape[axis] = node.dim(axis), ++axis) {
    const Shape around = AroundAxis(shape, axis);
    const size_t width = whole(1).size();
    const Ints own = Part(node.attrs().List(key), axis * width, (axis + 1) * width);
    if (own == whole(around[1])) continue;
    x = CloneWith(node, {Reshape(x, around)},
                  node.attrs().With({key, Join(Join(whole(around[0]), own), whole(around[2]))}));
  }
  return x;
}

Value AlongAxis(Value node) {
  const int axis = static_cast<int>(node.attrs().Int(kAxis));
  Values inputs = node->inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] =
        Reshape(inputs[i], node.is(kGather) && i == 1 ? Shape{inputs[i].count()} : AroundAxis(inputs[i].shape(), axis));
  }
  return CloneWith(node, std::move(inputs), node.attrs().With({kAxis, 1}));
}

// Reduces the last run of neighboring axes as one axis, at rank 3, and leaves the other axes to a second reduction.
Value Reduction(Value node) {
  Value x = node.input(0);
  Ints axes = node.attrs().List(kAxes);
  const int64_t end = axes.back() + 1;
  int64_t begin = end;
  for (; !axes.empty() && axes.back() == begin - 1; axes.pop_back()) --begin;
  const Shape& shape = x.shape();
  const Attrs attrs{{kAxes, Ints{1}}, {kKeepDims, true}};
  x = Reshape(x, {Product(shape, 0, begin), Product(shape, begin, end), Product(shape, end)});
  if (axes.empty()) return CloneWith(node, {x}, attrs);
  x = Make(node.op(), {x.quant() ? Dequantize(x) : x}, attrs);
  x = Reduce(node.op(), Reshape(x, Join(Part(shape, 0, begin), {Product(shape, end)})), axes);
  return node.quant() ? Quantize(x, node.type()) : x;
}

Value MatMulAtRank3(Value node) {
  Values inputs = node->inputs;
  const Shape batch = Part(node.shape(), 0, node.rank() - 2);
  for (int i = 0; i < 2; ++i) {
    const Shape matrix = Part(inputs[i].shape(), inputs[i].rank() - 2);
    const bool shared = inputs[i].count() == Product(matrix);
    inputs[i] = shared ? Reshape(inputs[i], matrix)
                       : Reshape(BroadcastTo(inputs[i], Join(batch, matrix)), Join({Product(batch)}, matrix));
  }
  return CloneWith(node, std::move(inputs));
}

Value ByRows(Value node) {
  Values inputs = node->inputs;
  const int64_t width = inputs.size() > 1 ? inputs[1].count() : inputs[0].dim(-1);
  for (Value& input : inputs) input = Reshape(input, {input.count()});
  inputs[0] = Reshape(inputs[0], {1, inputs[0].count() / width, width});
  return CloneWith(node, inputs, inputs.size() > 1 ? node.attrs().With({kAxes, Ints{2}}) : node.attrs());
}

// A Slice, a Pad or a Concat in a batch of one, without that axis. The other axes keep their sizes, as the nodes around
// it expect. Null for any other node.
Value WithoutBatch(Value node) {
  const auto is_single = [](Value x) { return x.dim(0) == 1; };
  const bool moves = node.is(kSlice) || node.is(kPad) || node.is(kConcat);
  if (!moves || !is_single(node) || !std::ranges::all_of(node->inputs, is_single)) return {};
  Values inputs = node->inputs;
  for (Value& input : inputs) input = Reshape(input, Part(input.shape(), 1));
  Attrs attrs = node.attrs();
  for (Attr& attr : attrs.items) {
    if (attr.key == kAxis) --attr.integer;
    if (attr.key == kRanges || attr.key == kPadAmount) attr.list = Part(attr.list, attr.list.size() / node.rank());
  }
  return CloneWith(node, std::move(inputs), std::move(attrs));
}

Value AtLowerRank(Value node, int max_rank) {
  if (Has(node.op(), kElementwise)) return Elementwise(node, max_rank);
  if (Value lower = WithoutBatch(node)) return lower;
  switch (node.op()) {
    case kTranspose:
      return TransposeInSteps(node);
    case kSlice:
      return AxisByAxis(node, kRanges, [](int64_t size) { return Ints{0, size, 1}; });
    case kPad:
      return AxisByAxis(node, kPadAmount, [](int64_t) { return Ints{0, 0}; });
    case kTile:
      return AxisByAxis(node, kMultiples, [](int64_t) { return Ints{1}; });
    case kConcat:
    case kGather:
    case kArgMax:
    case kArgMin:
    case kCumSum:
    case kSoftmax:
    case kLogSoftmax:
      return AlongAxis(node);
    case kReduceSum:
    case kReduceMean:
    case kReduceMax:
    case kReduceMin:
    case kReduceProd:
      return Reduction(node);
    case kMatMul:
      return MatMulAtRank3(node);
    case kLayerNorm:
    case kRmsNorm:
    case kTopK:
    case kTopKIndices:
      return ByRows(node);
    case kGatherElements:
    case kGatherNd:
      return KeepsQuant(node, node.op()) ? Def(node.op()).expand(node) : Value();
    case kScatterElements:
    case kScatterNd:
      return Decompose(node);
    default:
      return {};
  }
}

}  // namespace

Rewrite LowerRank(int max_rank) {
  return {"lower_rank", OpsWith(), [max_rank](Value node) -> Value {
            if (node.is(kReshape)) {
              const bool twice = KeepsQuant(node, kReshape) && KeepsQuant(node.input(0), kReshape);
              return twice ? Reshape(node.input(0).input(0), node.shape()) : Value();
            }
            const auto too_high = [&](Value value) { return value.rank() > max_rank; };
            // The backend gets a scalar as one element of rank 1. As an index, that would change the rank of a Gather's
            // result.
            const bool scalar_index = node.is(kGather) && node.input(1).rank() == 0;
            if (!too_high(node) && !scalar_index && std::none_of(node->inputs.begin(), node->inputs.end(), too_high)) {
              return {};
            }
            Value result = AtLowerRank(node, max_rank);
            return result ? Reshape(result, node.shape()) : Value();
          }};
}

}  // namespace hb
