#include "ir/attention.h"

#include "base/error.h"
#include "ir/ops.h"

namespace hb {

Value CachedAttention(const AttentionOperands& operands) {
  const AttentionOperands& o = operands;
  if (!o.keys != !o.values) Fail<InvalidArgument>("attention needs both new keys and new values, or neither");
  Values inputs{o.queries, o.cached_keys, o.cached_values, o.extents, o.starts, o.spans};
  if (o.keys && o.keys.count() > 0) {
    inputs.push_back(o.keys);
    inputs.push_back(o.values);
  }
  if (o.bias) inputs.push_back(o.bias);
  return Make(Op::kAttention, std::move(inputs),
              {{AttrKey::kScale, o.scale}, {AttrKey::kSoftcap, o.softcap}, {AttrKey::kZeroIfHidden, o.zero_if_hidden}});
}

AttentionOperands AttentionOperandsOf(Value node) {
  const AttentionInputs at(node->inputs.size());
  return {.queries = node.input(AttentionInputs::kQueries),
          .cached_keys = node.input(AttentionInputs::kCachedKeys),
          .cached_values = node.input(AttentionInputs::kCachedValues),
          .extents = node.input(AttentionInputs::kExtents),
          .starts = node.input(AttentionInputs::kStarts),
          .spans = node.input(AttentionInputs::kSpans),
          .bias = at.bias ? node.input(*at.bias) : Value(),
          .keys = at.has_new_rows ? node.input(AttentionInputs::kKeys) : Value(),
          .values = at.has_new_rows ? node.input(AttentionInputs::kValues) : Value(),
          .scale = node.attrs().Real(AttrKey::kScale),
          .softcap = node.attrs().Real(AttrKey::kSoftcap),
          .zero_if_hidden = node.attrs().Int(AttrKey::kZeroIfHidden) != 0};
}

}  // namespace hb
