#include "decoder/token_axis.h"

#include <algorithm>

#include "ir/op_table.h"

namespace hb::decoder {
namespace {

using enum Op;
using enum AttrKey;

// Which token each element of a tensor belongs to. A positive number is the distance in elements from one token to the
// next, which a Reshape does not change.
using Stride = int64_t;
constexpr Stride kNoToken = 0, kLastToken = -1, kMixedTokens = -2;

class TokenFollower {
 public:
  TokenFollower(const Layers& layers, int64_t tokens)
      : layers_(layers), tokens_(tokens), strides_(layers.graph->size()) {}

  Stride& operator[](Value node) { return strides_[node->id]; }

  // Of a node whose operands are known.
  Stride Follow(Value node) const {
    const auto any = [&](auto test) {
      return std::ranges::any_of(node->inputs, [&](Value input) { return test(strides_[input->id]); });
    };
    const bool has_tokens = any([](Stride stride) { return stride > 0; });
    const bool has_last = any([](Stride stride) { return stride == kLastToken; });
    if (any([](Stride stride) { return stride == kMixedTokens; }) || (has_tokens && has_last)) return kMixedTokens;
    if (TakesLastToken(node)) return kLastToken;
    if (layers_.IsSteered(node, kOnTokenCount) && !node.is(kReshape) && !node.is(kTile)) return kMixedTokens;
    if (!has_tokens) return has_last ? kLastToken : kNoToken;
    if (node.is(kReshape)) return strides_[node.input(0)->id];

    std::optional<Place> found;
    for (size_t operand = 0; operand < node->inputs.size(); ++operand) {
      if (strides_[node.input(operand)->id] == kNoToken) continue;
      std::optional<Place> place = PlaceIn(node.input(operand));
      if (place) place->axis = AxisInResult(node, operand, place->axis);
      if (!place || place->axis < 0 || (found && found != place)) return kMixedTokens;
      found = place;
    }
    return found && OthersBroadcast(node, found->axis) ? found->inner * Product(node.shape(), found->axis + 1)
                                                       : kMixedTokens;
  }

 private:
  // The axis that holds the tokens, and how many of its indices lie between one token and the next.
  struct Place {
    int axis;
    int64_t inner;
    bool operator==(const Place&) const = default;
  };

  std::optional<Place> PlaceIn(Value value) const {
    const Stride stride = strides_[value->id];
    for (int axis = 0; stride > 0 && axis < value.rank(); ++axis) {
      const int64_t step = Product(value.shape(), axis + 1);
      if (stride % step == 0 && step * value.dim(axis) % (stride * tokens_) == 0) return Place{axis, stride / step};
    }
    return std::nullopt;
  }

  bool TakesLastToken(Value node) const {
    const std::optional<Place> place = node.is(kSlice) || node.is(kGather) ? PlaceIn(node.input(0)) : std::nullopt;
    if (!place || node.input(0).dim(place->axis) != tokens_) return false;
    if (node.is(kSlice))
      return node.attrs().List(kRanges)[3 * place->axis] == tokens_ - 1 && node.dim(place->axis) == 1;
    const std::optional<double> index = node.attrs().Int(kAxis) == place->axis ? ScalarOf(node.input(1)) : std::nullopt;
    return index == -1 || index == tokens_ - 1;
  }

  // Where an axis of an operand lies in the result; -1 unless the node works on each of its indices alike and alone.
  static int AxisInResult(Value node, size_t operand, int axis) {
    const Value input = node.input(operand);
    const Attrs& attrs = node.attrs();
    const int aligned = axis + node.rank() - input.rank();
    if (Has(node.op(), kElementwise)) return aligned;
    if (node.is(kConcat)) return axis == attrs.Int(kAxis) ? -1 : axis;
    if (operand > 0) return -1;
    switch (node.op()) {
      case kTranspose:
        return static_cast<int>(Inverse(attrs.List(kPerm))[axis]);
      case kSlice:
        return attrs.List(kRanges)[3 * axis + 2] == 1 && node.dim(axis) == input.dim(axis) ? axis : -1;
      case kTile:
      case kPad:
        return node.dim(axis) == input.dim(axis) ? axis : -1;
      case kGather:
        return axis < attrs.Int(kAxis) ? axis : axis > attrs.Int(kAxis) ? aligned : -1;
      case kSoftmax:
      case kLogSoftmax:
      case kCumSum:
      case kArgMax:
      case kArgMin:
        return axis < attrs.Int(kAxis) ? axis : -1;
      case kMatMul:
      case kBlockMatMul:
      case kTopK:
      case kTopKIndices:
        return axis < input.rank() - 1 && !attrs.Int(kTransposeA) ? aligned : -1;
      case kReduceSum:
      case kReduceMean:
      case kReduceMax:
      case kReduceMin:
      case kLayerNorm:
      case kRmsNorm:
        return axis < std::ranges::min(attrs.List(kAxes)) ? axis : -1;
      default:
        return -1;
    }
  }

  // An operand that belongs to no token must be the same for all of them.
  bool OthersBroadcast(Value node, int axis) const {
    const bool is_aligned =
        Has(node.op(), kElementwise) || node.is(kConcat) || (node.is(kMatMul) && axis < node.rank() - 2);
    return !is_aligned || std::ranges::all_of(node->inputs, [&](Value input) {
      return strides_[input->id] > 0 || PadRank(input.shape(), node.rank())[axis] == 1;
    });
  }

  const Layers& layers_;
  const int64_t tokens_;
  std::vector<Stride> strides_;
};

Stride StrideIn(const OpenType& type, const Lengths& lengths) {
  return type.TokenAxis() < 0 ? kNoToken : Product(type.At(lengths).shape, type.TokenAxis() + 1);
}

}  // namespace

bool KeepsTokensApart(const Layers& layers, const std::vector<Attention>& attentions, const Form& form,
                      const Lengths& lengths) {
  if (lengths.tokens == 1) return false;
  TokenFollower strides(layers, lengths.tokens);
  const auto has_rows_of_tokens = [&](Value x) { return x.dim(-2) == lengths.tokens && strides[x] == x.dim(-1); };
  for (Value node : layers.graph->Order()) {
    const auto attention = std::ranges::find(attentions, node, &Attention::result);
    const auto feed = std::ranges::find(form.feeds, layers.HostResultOf(node), &Feed::result);
    if (attention != attentions.end()) {
      strides[node] = has_rows_of_tokens(attention->queries) ? node.dim(-1) : kMixedTokens;
    } else {
      strides[node] = feed != form.feeds.end() ? StrideIn(feed->type, lengths) : strides.Follow(node);
    }
  }
  auto result = layers.graph->outputs.begin();
  for (const Output& output : form.outputs) {
    if (output.source != Output::Source::kLayers) continue;
    const Stride stride = strides[*result++];
    if (StrideIn(output.type, lengths) != (stride == kLastToken ? kNoToken : stride)) return false;
  }
  return std::all_of(result, layers.graph->outputs.end(), has_rows_of_tokens);
}

}  // namespace hb::decoder
