#include "padding/outline.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ir/elements.h"
#include "ir/op_table.h"

namespace hb::padding {
namespace {

Bounds BoundsOfElements(const TensorType& type, const Blob& bytes) {
  constexpr int64_t kChunk = 4096;
  std::vector<double> values;
  Bounds bounds{INFINITY, -INFINITY};
  for (int64_t first = 0; first < type.count(); first += kChunk) {
    values.resize(std::min(kChunk, type.count() - first));
    LoadElements(type.dtype, bytes.data(), first, 1, std::ssize(values), values.data());
    for (const double value : values) {
      if (std::isnan(value)) return {-INFINITY, INFINITY};
      bounds = {std::min(bounds.low, value), std::max(bounds.high, value)};
    }
  }
  return bounds;
}

bool IsCorner(const TensorType& type, const Blob& bytes, const Shape& whole_shape, const Blob& whole) {
  if (bytes.size == 0) return true;
  std::vector<std::byte> corner(bytes.size);
  CopyStrided(type.shape, SizeOf(type.dtype), whole.data(), StridesOf(whole_shape), corner.data(),
              StridesOf(type.shape));
  return std::memcmp(corner.data(), bytes.data(), bytes.size) == 0;
}

// The rules read these attributes from each sample. They take any other from the outline.
bool MayFollowSizes(AttrKey key) {
  using enum AttrKey;
  return key == kShape || key == kRanges || key == kMultiples || key == kPadAmount || key == kOutputPadding ||
         key == kK || key == kAlignCorners || key == kHalfPixel;
}

bool HaveOneForm(Value mine, Value theirs) {
  return mine.op() == theirs.op() && mine->inputs.size() == theirs->inputs.size() && mine.rank() == theirs.rank() &&
         mine.type().element() == theirs.type().element() && mine.attrs().items.size() == theirs.attrs().items.size();
}

}  // namespace

Outline::Outline(Subgraph subgraph, const InputSpecs& capacity, Dialect primitives)
    : dialect(primitives),
      subgraph_(std::move(subgraph)),
      graph_(ImportInFixedForm(subgraph_, capacity, dialect, {})),
      nodes_(graph_->Order()),
      first_dims_(graph_->size()),
      full_{capacity} {
  for (Value node : nodes_) {
    first_dims_[node->id] = full_.dims.size();
    full_.dims.insert(full_.dims.end(), node.shape().begin(), node.shape().end());
  }
}

std::unique_ptr<Graph> Outline::Import(const InputSpecs& inputs) const {
  return ImportInFixedForm(subgraph_, inputs, dialect, graph_->fixed_form->rounds);
}

void Outline::Refuse(Value node, std::string_view why) const {
  if (node->origins.empty()) hb::Refuse("one of its inputs or outputs: {}", why);
  const onnx::Node& origin = subgraph_.model->main.nodes[node->origins[0]];
  hb::Refuse("node '{}' ({}): {}", origin.name, origin.op, why);
}

const Blob& Outline::BytesOf(Value constant) {
  const auto known = bytes_.find(constant->id);
  return known != bytes_.end() ? known->second : bytes_[constant->id] = constant->constant->Read();
}

Bounds Outline::BoundsOf(Value constant) {
  const auto known = bounds_.find(constant->id);
  if (known != bounds_.end()) return known->second;
  return bounds_[constant->id] = BoundsOfElements(constant.type(), constant->constant->Read());
}

void Outline::MatchConstant(Value mine, Value theirs, Value user, Sample& sample) {
  const bool has_same_shape = mine.shape() == theirs.shape();
  if (has_same_shape && mine->constant->key() == theirs->constant->key()) return;
  const Blob bytes = theirs->constant->Read();
  const bool is_corner = IsCorner(theirs.type(), bytes, mine.shape(), BytesOf(mine));
  if (has_same_shape && is_corner) return;
  if (mine.quant() && mine.quant()->per_axis()) Refuse(user, "its quantised weights depend on the size");
  sample.constants[mine->id] = {theirs->constant, Hash(bytes.view()), BoundsOfElements(theirs.type(), bytes),
                                is_corner};
}

Sample Outline::Match(const InputSpecs& inputs, const Graph& imported) {
  constexpr std::string_view kOtherForm = "it is computed in another way at another size";
  Sample sample{inputs, full_.dims};
  // For each node, its match, and the node to name if that does not fit.
  Values matches(graph_->size()), users(graph_->size());
  const auto pair = [&](Value mine, Value theirs, Value user) {
    users[mine->id] = mine->origins.empty() ? user : mine;
    const Value earlier = std::exchange(matches[mine->id], theirs);
    if (!earlier || earlier == theirs) return;
    if (!earlier.is_constant() || !theirs.is_constant() || earlier.type() != theirs.type() ||
        earlier->constant->key() != theirs->constant->key()) {
      Refuse(user, kOtherForm);
    }
  };
  for (size_t i = 0; i < graph_->outputs.size(); ++i) pair(graph_->outputs[i], imported.outputs[i], graph_->outputs[i]);
  for (size_t place = nodes_.size(); place-- > 0;) {
    const Value mine = nodes_[place], theirs = matches[mine->id], user = users[mine->id];
    if (!HaveOneForm(mine, theirs) || (mine.count() == 0) != (theirs.count() == 0)) Refuse(user, kOtherForm);
    if (!std::ranges::equal(theirs.shape(), mine.shape(), std::less_equal()))
      Refuse(user, "one of its tensors shrinks as the size grows");
    std::ranges::copy(theirs.shape(), sample.dims.begin() + static_cast<ptrdiff_t>(FirstDim(mine)));
    if (mine.is_constant()) MatchConstant(mine, theirs, user, sample);
    for (size_t i = 0; i < mine.attrs().items.size(); ++i) {
      const Attr &at_capacity = mine.attrs().items[i], &own = theirs.attrs().items[i];
      if (own == at_capacity) continue;
      if (mine.is(Op::kInput) || own.key != at_capacity.key) Refuse(user, kOtherForm);
      if (!MayFollowSizes(own.key)) Refuse(user, fmt::format("its {} depends on the size", NameOf(own.key)));
      sample.attrs[mine->id] = theirs.attrs();
    }
    for (size_t i = 0; i < mine->inputs.size(); ++i) pair(mine.input(i), theirs.input(i), user);
  }
  return sample;
}

}  // namespace hb::padding
