// A sequence of tokens is an image of one row, which leaves most of the NPU idle. But most of a transformer treats each
// token alone, so the tokens may lie in any arrangement. The values that such operators connect form a group, and each
// group gets one grid: the image's own, if its tokens are pixels, or else one that fills the NPU's tiles.
#include <cmath>
#include <numeric>

#include "ir/op_table.h"
#include "ir/ops.h"
#include "passes/htp/optimize/optimize.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

int64_t TokensOf(Value value) { return value.rank() == 0 ? 1 : value.count() / value.dim(-1); }

// Whether the node multiplies every token by one and the same matrix.
bool IsTokenMatMul(Value node) {
  if (!node.is(kMatMul)) return node.is(kBlockMatMul) || IsPointwise(node);
  return !node.attrs().Int(kTransposeA) && TokensOf(node.input(1)) == node.input(1).dim(-2);
}

// How many of the node's first operands may carry its tokens. Zero if it mixes tokens.
size_t TokenOperands(Value node) {
  const int last = node.rank() - 1;
  if (last < 1 || node->inputs.empty() || !IsFloatOrPerTensor(node) || TokensOf(node) == 1) return 0;
  if (Has(node.op(), kElementwise)) {
    const auto fits = [](Value input) { return !input.quant() || IsFloatOrPerTensor(input); };
    return std::all_of(node->inputs.begin(), node->inputs.end(), fits) ? node->inputs.size() : 0;
  }
  if (!IsFloatOrPerTensor(node.input(0)) || TokensOf(node.input(0)) != TokensOf(node)) return 0;
  if (node.is(kConcat)) return node->inputs.size();
  if (node.is(kSoftmax) || node.is(kLogSoftmax)) return node.attrs().Int(kAxis) == last;
  if (node.is(kSlice)) {
    const Ints& ranges = node.attrs().List(kRanges);
    for (int axis = 0; axis < last; ++axis) {
      if (ranges[3 * axis + 2] != 1) return 0;
    }
    return 1;
  }
  const bool by_rows = node.is(kLayerNorm) || node.is(kRmsNorm) || node.attrs().Int(kKeepDims);
  return (by_rows && node.attrs().List(kAxes) == Ints{last}) || KeepsQuant(node, kReshape) || IsTokenMatMul(node);
}

bool IsImageOperator(Value node) {
  return node.is(kConv) || node.is(kTransposeConv) || node.is(kMaxPool) || node.is(kAvgPool) ||
         node.is(kResizeBilinear) || node.is(kSpaceToDepth) || node.is(kDepthToSpace) || node.is(kInstanceNorm) ||
         node.is(kGroupNorm) || node.is(kResizeNearest);
}

// The rule fold_conv1d leaves a convolution on a grid, flattened to a row and sliced to its true length. If `value` is
// such a slice, this returns that convolution, and otherwise null.
Value UncutImage(Value value) {
  if (!KeepsQuant(value, kSlice) || !KeepsQuant(value.input(0), kReshape)) return {};
  Value image = value.input(0).input(0);
  if (!image.is(kConv)) return {};
  const Ints prefix{0, image.dim(0), 1, 0, 1, 1, 0, TokensOf(value) / image.dim(0), 1, 0, image.dim(3), 1};
  const Shape row{image.dim(0), 1, image.dim(1) * image.dim(2), image.dim(3)};
  return value.input(0).shape() == row && value.attrs().List(kRanges) == prefix ? image : Value();
}

// Finds the groups by union-find, chooses their grids, and rebuilds their nodes on those grids.
class Folder {
 public:
  Folder(Graph& graph, TokenGrid preferred, const RewriteFilter& filter)
      : graph_(graph), order_(graph.Order()), leaders_(graph.size()), grids_(graph.size()), folded_(graph.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    for (Value node : order_) {
      for (size_t i = 0, count = TokenOperands(node); i < count; ++i) {
        Value input = node.input(i);
        if (TokensOf(input) == TokensOf(node) && !input.is_constant()) leaders_[Leader(input)] = Leader(node);
      }
    }
    ChooseGrids(preferred);
    DropIdleGrids(filter);
  }

  void Run() {
    Transform(graph_, [&](Value node, Values inputs) {
      const Shape& grid = grids_[Leader(node)];
      const size_t count = grid.empty() ? 0 : TokenOperands(node);
      if (count == 0) return inputs == node->inputs ? node : CloneWith(node, std::move(inputs));
      for (size_t i = 0; i < count; ++i) inputs[i] = Enter(node, node.input(i), inputs[i], grid);
      Value image = folded_[node->id] = OnGrid(node, std::move(inputs));
      if (Product(grid) == TokensOf(node)) return Reshape(image, node.shape());
      Value rows = Reshape(image, {grid[0], 1, grid[1] * grid[2], node.dim(-1)});
      return Reshape(Slice(rows, 2, 0, TokensOf(node) / grid[0]), node.shape());
    });
  }

 private:
  int Leader(Value value) {
    int id = value->id;
    while (leaders_[id] != id) id = leaders_[id] = leaders_[leaders_[id]];
    return id;
  }

  // By leader, how much a group would gain from a grid. The compiler folds a few float layers in a row by itself, and
  // more cheaply. It does not do so through attention, and does so poorly for quantized layers.
  static constexpr int kWorthFolding = 4;
  std::vector<int> Gains() {
    std::vector<int> gains(grids_.size());
    for (Value node : order_) {
      // On a grid, GELU is fused into the layer before it. That repays the grid if it has a single strip.
      if (node.is(kGelu) && node.rank() > 1 && TokensOf(node) < 128) gains[Leader(node)] += kWorthFolding;
      if (!IsTokenMatMul(node) || TokenOperands(node) == 0) continue;
      const bool is_plain = !node.quant() && !node.is(kBlockMatMul) && node.input(1).is_constant();
      gains[Leader(node)] += is_plain ? 1 : kWorthFolding;
    }
    return gains;
  }

  // A group gets the first grid that is offered to it. Those of images are offered first, and then those from GridFor.
  void ChooseGrids(TokenGrid preferred) {
    const auto offer = [&](Value member, Value image) {
      Shape& grid = grids_[Leader(member)];
      if (grid.empty() && image.rank() == 4 && image.dim(1) > 1 && image.dim(2) > 1) grid = Part(image.shape(), 0, 3);
    };
    for (Value node : order_) {
      if (Value image = UncutImage(node)) offer(node, image);
      if (!IsImageOperator(node)) continue;
      offer(node, node);
      offer(node.input(0), node.input(0));
    }
    const std::vector<int> gains = Gains();
    for (Value node : order_) {
      if (!(IsTokenMatMul(node) || node.is(kGelu)) || TokenOperands(node) == 0) continue;
      if (node.dim(0) == 1) offer(node, node);
      const Shape grid = GridFor(TokensOf(node), node, preferred);
      if (grid[0] > 1 && grids_[Leader(node)].empty() && gains[Leader(node)] >= kWorthFolding)
        grids_[Leader(node)] = Join({1}, grid);
    }
  }

  // A group that lies on its grid already is left as it is.
  void DropIdleGrids(const RewriteFilter& filter) {
    std::vector<bool> changes(grids_.size());
    for (Value node : order_) {
      const int leader = Leader(node);
      if (grids_[leader].empty() || node.is(kReshape) || TokenOperands(node) == 0) continue;
      if (Part(node.shape(), 0, node.rank() - 1) != grids_[leader]) changes[leader] = true;
    }
    for (size_t id = 0; id < grids_.size(); ++id) {
      if (!changes[id] || (filter && !filter(kFoldTokens))) grids_[id].clear();
    }
  }

  // Returns `operand`, which `user` reads, laid out on the grid. `current` is its replacement in the new graph.
  Value Enter(Value user, Value operand, Value current, const Shape& grid) {
    if (TokensOf(operand) == 1) return operand.rank() > 4 ? Reshape(current, {operand.count()}) : current;
    if (TokensOf(operand) != TokensOf(user)) {
      return Arrange(BroadcastTo(current, With(user.shape(), user.rank() - 1, operand.dim(-1))), grid);
    }
    if (folded_[operand->id]) return folded_[operand->id];
    if (Value image = UncutImage(current); image && Part(image.shape(), 0, 3) == grid) return image;
    Value image = Arrange(current, grid);
    if (!operand.is_constant()) folded_[operand->id] = image;
    return image;
  }

  static Value Arrange(Value x, const Shape& grid) {
    const int64_t tokens = TokensOf(x) / grid[0], missing = grid[1] * grid[2] - tokens;
    if (missing > 0) {
      x = Reshape(x, {grid[0], 1, tokens, x.dim(-1)});
      // Any tokens may fill the grid. Zeros would be padding, which needs a costly workaround before a convolution.
      x = Concat({x, Slice(x, 2, 0, missing)}, 2);
    }
    return Reshape(x, Join(grid, {x.dim(-1)}));
  }

  static Value OnGrid(Value node, Values inputs) {
    if (node.is(kReshape)) return inputs[0];
    if (node.is(kSlice)) {
      const Ints range = Part(node.attrs().List(kRanges), 3 * (node.rank() - 1));
      return Make(kSlice, inputs,
                  {{kRanges, Join({0, inputs[0].dim(0), 1, 0, inputs[0].dim(1), 1, 0, inputs[0].dim(2), 1}, range)}},
                  node.type().element());
    }
    if (node.is(kMatMul)) {
      const Shape matrix = Part(inputs[1].shape(), inputs[1].rank() - 2);
      inputs[1] = Reshape(inputs[1], inputs[1].is_constant() ? matrix : PadRank(matrix, 4));
    }
    Attrs attrs = node.attrs();
    for (Attr& attr : attrs.items) {
      if (attr.key == kAxis) attr.integer = 3;
      if (attr.key == kAxes) attr.list = {3};
    }
    return CloneWith(node, std::move(inputs), std::move(attrs));
  }

  Graph& graph_;
  const Values order_;
  std::vector<int> leaders_;  // by node id: a member of the same group that is nearer its leader
  std::vector<Shape> grids_;  // by leader: batch, height and width. Empty to leave the group alone.
  Values folded_;             // by node id
};

}  // namespace

Shape GridFor(int64_t tokens, Value sample, TokenGrid preferred) {
  constexpr int64_t kStrip = 8, kFewestTokens = 32;
  if (tokens < kFewestTokens) return {1, tokens};
  // The grid is nearly square, and its number of strips is a power of two, so that the threads share them evenly. Wide
  // float layers gain from a second strip at fewer tokens than others do, unless their weights are in blocks.
  const bool is_wide = IsFloat(sample.dtype()) && sample.dim(-1) >= 512 && !sample.is(kBlockMatMul);
  int64_t strips = is_wide && tokens >= 128 ? 2 : 1;
  while (192 * strips * strips <= tokens) strips *= 2;
  // Bytes gain from a strip for each of the four threads, as long as the grid stays four tokens wide.
  while (SizeOf(sample.dtype()) == 1 && strips < 4 && 8 * strips * kStrip <= tokens) strips *= 2;
  if (preferred == TokenGrid::kTall && tokens >= 8 * strips * kStrip) strips *= 2;
  if (preferred == TokenGrid::kWide) strips = CeilDiv(strips, 2);
  return {strips * kStrip, CeilDiv(tokens, strips * kStrip)};
}

void FoldTokens(Graph& graph, TokenGrid preferred, const RewriteFilter& filter) {
  Folder(graph, preferred, filter).Run();
}

}  // namespace hb
