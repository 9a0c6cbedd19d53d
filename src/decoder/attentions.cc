#include "decoder/attentions.h"

#include <algorithm>

namespace hb::decoder {
namespace {

using enum Op;
using enum AttrKey;

// A number so low that it swallows any score that is added to it: float32's lowest, or fp16's.
bool SwallowsScores(double number, DType dtype) { return number <= (dtype == DType::kFloat16 ? -65000 : -1e30); }

bool IsFloatCast(Value node) { return node.is(kCast) && IsFloat(node.dtype()) && IsFloat(node.input(0).dtype()); }

// If the node multiplies or divides by a positive number, moves to its other operand and adds that to `scale`.
bool StepPastScale(Value& node, double& scale) {
  for (int side = node.is(kDiv); side < 2 && (node.is(kMul) || node.is(kDiv)); ++side) {
    const std::optional<double> number = ScalarOf(node.input(side));
    if (!number || !(*number > 0) || node.input(1 - side).shape() != node.shape()) continue;
    scale *= node.is(kMul) ? *number : 1 / *number;
    node = node.input(1 - side);
    return true;
  }
  return false;
}

// Which element of its operand a Transpose or a Tile puts at `index`.
int64_t SourceIndex(Value node, int64_t index) {
  const Shape& from = node.input(0).shape();
  const Ints strides = node.is(kTranspose) ? Permute(StridesOf(from), node.attrs().List(kPerm)) : StridesOf(from);
  int64_t source = 0;
  for (int axis = node.rank(); axis-- > 0; index /= node.dim(axis)) {
    source += index % (node.is(kTile) ? from[axis] : node.dim(axis)) * strides[axis];
  }
  return source;
}

class AttentionMatcher {
 public:
  AttentionMatcher(const Layers& layers, int64_t batch, Value result)
      : layers_(layers), batch_(batch), found_{.result = result, .scale = 1, .softcap = 0} {}

  std::optional<Attention> Run() {
    const Value result = found_.result;
    const int64_t pairs = Product(result.shape(), 0, result.rank() - 2);
    if (result.input(2) || result.attrs().Int(kTransposeA) || pairs % batch_ != 0) return std::nullopt;
    found_.mask.heads = pairs / batch_;
    const std::optional<int32_t> values = CacheBehind(result, false);
    if (!values || found_.scale != 1) return std::nullopt;

    const Value product = ProductBehind(SoftmaxBehind(result.input(0)));
    if (!product || product.input(2) || product.attrs().Int(kTransposeA)) return std::nullopt;
    const std::optional<int32_t> keys = CacheBehind(product, true);
    found_.queries = product.input(0);
    if (!keys || found_.queries.count() != pairs * result.dim(-2) * found_.queries.dim(-1)) return std::nullopt;
    while (StepPastScale(found_.queries, found_.scale)) continue;
    found_.mask.cache = found_.keys = *keys;
    found_.values = *values;
    std::ranges::reverse(found_.mask.terms);
    Cover(result);
    return found_;
  }

 private:
  void Cover(Value node) {
    for (const int origin : node->origins) {
      if (std::ranges::count(found_.origins, origin) == 0) found_.origins.push_back(origin);
    }
  }

  // The cache that the product's second operand is made of, provided that each query head gets its group's rows.
  std::optional<int32_t> CacheBehind(Value product, bool is_for_scores) {
    Values moves;
    Value source = product.input(1);
    while (!source.is(kInput)) {
      if (StepPastScale(source, found_.scale)) continue;
      if (!source.is(kReshape) && !source.is(kTranspose) && !source.is(kTile) && !IsFloatCast(source))
        return std::nullopt;
      if (source.is(kTranspose) || source.is(kTile)) moves.push_back(source);
      source = source.input(0);
    }
    const std::optional<int32_t> cache = layers_.CacheOf(source);
    if (!cache || found_.mask.heads % source.dim(1) != 0) return std::nullopt;

    const Value operand = product.input(1);
    const bool is_turned = is_for_scores != (product.attrs().Int(kTransposeB) != 0);
    const int64_t rows = source.dim(2), features = source.dim(3), share = found_.mask.heads / source.dim(1);
    if (operand.dim(is_turned ? -1 : -2) != rows || operand.dim(is_turned ? -2 : -1) != features) return std::nullopt;
    const Shape front = Part(product.shape(), 0, product.rank() - 2);
    const Ints strides = BroadcastStrides(operand.shape(), Join(front, Part(operand.shape(), operand.rank() - 2)));
    for (int64_t pair = 0; pair < Product(front); ++pair) {
      int64_t corner = 0;
      for (int64_t axis = std::ssize(front), left = pair; axis-- > 0; left /= front[axis])
        corner += left % front[axis] * strides[axis];
      // A change of layout that is wrong anywhere is wrong at the first steps or at the far corner.
      for (const auto& [row, feature] :
           {std::pair<int64_t, int64_t>{0, 0}, {1 % rows, 0}, {0, 1 % features}, {rows - 1, features - 1}}) {
        int64_t index = corner + (is_turned ? feature * rows + row : row * features + feature);
        for (Value move : moves) index = SourceIndex(move, index);
        if (index != (pair / share * rows + row) * features + feature) return std::nullopt;
      }
    }
    return cache;
  }

  // Whether the node holds a score for each query and key, laid out as the weights are.
  bool IsLikeWeights(Value node) const {
    const Value weights = found_.result.input(0);
    return node.count() == batch_ * found_.mask.heads * weights.dim(-2) * weights.dim(-1) &&
           (node.rank() == 3 || (node.rank() == 4 && node.dim(0) == batch_)) && node.dim(-1) == weights.dim(-1) &&
           node.dim(-2) == weights.dim(-2);
  }

  Value SoftmaxBehind(Value node) {
    for (; IsLikeWeights(node); node = node.input(node.is(kSelect) ? 2 : 0)) {
      Cover(node);
      if (node.is(kSoftmax)) return node.attrs().Int(kAxis) == node.rank() - 1 ? node : Value();
      if (node.is(kWindowSoftmax)) {
        found_.mask.first = layers_.HostResultOf(node.input(1));
        found_.mask.last = layers_.HostResultOf(node.input(2));
        found_.mask.zero_if_hidden = node.attrs().Int(kZeroIfHidden) != 0;
        return found_.mask.first && found_.mask.last ? node : Value();
      }
      const bool clears_nan = node.is(kSelect) && node.input(0).is(kIsNan) && node.input(0).input(0) == node.input(2) &&
                              ScalarOf(node.input(1)) == 0;
      if (!clears_nan && !node.is(kReshape) && !IsFloatCast(node)) break;
      found_.mask.zero_if_hidden |= clears_nan;
    }
    return {};
  }

  bool AddTerm(Value scores, Term::Kind kind, Value tensor, double number) {
    while (IsFloatCast(tensor)) tensor = tensor.input(0);
    const HostResult result = layers_.HostResultOf(tensor);
    if (!result) return false;
    found_.mask.terms.push_back({kind, result, number * found_.scale, scores.rank() == 3});
    found_.mask.is_by_head |= tensor.rank() > 2 && tensor.dim(-3) > 1;
    return true;
  }

  // If the node masks or biases the scores, adds that term and returns the scores before it.
  Value BeforeTerm(Value node) {
    using Kind = Term::Kind;
    for (size_t side = 0; side < 2; ++side) {
      if (node.is(kAdd) && AddTerm(node, Kind::kAdd, node.input(side), 1)) return node.input(1 - side);
      const size_t place = node.is(kSelect) + side;
      const auto number = node.is(kSelect) || node.is(kMax) ? ScalarOf(node.input(place)) : std::nullopt;
      if (!number || !SwallowsScores(*number, node.dtype())) continue;
      if (node.is(kMax)) {
        found_.mask.terms.push_back({Kind::kFloor, {}, *number * found_.scale, false});
        return node.input(1 - side);
      }
      if (AddTerm(node, side == 0 ? Kind::kFillIfTrue : Kind::kFillIfFalse, node.input(0), *number))
        return node.input(2 - side);
    }
    return {};
  }

  Value ProductBehind(Value softmax) {
    for (Value node = softmax ? softmax.input(0) : Value(); node && IsLikeWeights(node);) {
      Cover(node);
      if (node.is(kMatMul)) return node;
      if (StepPastScale(node, found_.scale)) continue;
      if (node.is(kTanh) && found_.softcap == 0) {
        found_.softcap = found_.scale;
      } else if (!node.is(kReshape) && !IsFloatCast(node)) {
        node = found_.softcap == 0 ? BeforeTerm(node) : Value();
        continue;
      }
      node = node.input(0);
    }
    return {};
  }

  const Layers& layers_;
  const int64_t batch_;
  Attention found_;
};

}  // namespace

std::vector<Attention> FindAttentions(const Layers& layers, int64_t batch) {
  std::vector<Attention> attentions;
  for (Value node : layers.graph->Order()) {
    if (!node.is(kMatMul) || node.input(1).is_constant()) continue;
    if (std::optional<Attention> found = AttentionMatcher(layers, batch, node).Run()) attentions.push_back(*found);
  }
  return attentions;
}

}  // namespace hb::decoder
