// Operators that read or write at indices that another tensor gives.
#include "padding/rules.h"

namespace hb::padding {
namespace {

using enum AttrKey;

// The sizes of the axes that the indices of `node` address.
std::vector<Extent> AddressedSizes(Padder& p, Value node) {
  if (!node.is(Op::kGatherNd) && !node.is(Op::kScatterNd))
    return {p.ExtentOf(node.input(0), static_cast<int>(node.attrs().Int(kAxis)))};
  if (!p[node.input(1)].axes.back().empty()) p.Refuse("the size is the length of its indices");
  std::vector<Extent> sizes;
  const auto first = static_cast<int>(node.attrs().Int(kBatchDims));
  for (int i = 0; i < node.input(1).dim(-1); ++i) sizes.push_back(p.ExtentOf(node.input(0), first + i));
  return sizes;
}

// Counts negative indices from the true end of their axes. One that is out of range stays so for the padded axis, even
// if that gets one more element.
Value FromTrueEnd(Padder& p, Value indices, const std::vector<Extent>& sizes) {
  const TensorType type(indices.dtype(), sizes.size() == 1 && indices.rank() == 0 ? Shape() : Shape{std::ssize(sizes)});
  const auto in_sample = [&](size_t sample) {
    std::vector<double> values;
    values.reserve(sizes.size());
    for (const Extent& size : sizes) values.push_back(static_cast<double>(size[sample]));
    return values;
  };
  Value capacity = Tensor(p.graph, type, in_sample(0));
  Value size = std::ranges::any_of(sizes, Varies) ? p.MakeFeed(FeedKind::kSizes, sizes, type, in_sample) : capacity;
  Value counted = Select(Less(indices, 0), indices + size, indices);
  return Select(And(GreaterEqual(counted, 0), Less(counted, size)), counted, capacity + 1);
}

// The node's indices, such that the true ones mean the same in the padded data, and the others are in its range.
Padded SafeIndices(Padder& p, Value node, Padded indices) {
  const std::vector<Extent> sizes = AddressedSizes(p, node);
  Value given = node.input(1);
  if (!given.is_constant()) indices = p.Fill(std::move(indices), kEveryAxis, 0);
  const auto may_differ = [&](size_t sample) {
    if (!given.is_constant()) return true;
    const Bounds bounds = p.BoundsOf(given, sample);
    return bounds.low < 0 ||
           std::ranges::any_of(sizes, [&](const Extent& size) { return bounds.high >= size[sample]; });
  };
  if (std::ranges::any_of(sizes, Varies) && p.InAny(may_differ))
    indices.value = FromTrueEnd(p, p.Fill(indices, kEveryAxis, 0).value, sizes);
  return indices;
}

// `data` as the result of a node that copies its values to new places.
Padded Fetched(Padded data, Value value, std::vector<Layout> axes) {
  data.value = value;
  data.axes = std::move(axes);
  data.zeros = 0;
  for (int axis = 0; axis < value.rank(); ++axis) data.Spill(axis);
  return data;
}

}  // namespace

Padded PadGather(Padder& p, Value node) {
  const auto axis = static_cast<int>(node.attrs().Int(kAxis));
  const Padded data = p.Compact(p[node.input(0)], Only(axis)), indices = SafeIndices(p, node, p[node.input(1)]);
  std::vector<Layout> axes(data.axes.begin(), data.axes.begin() + axis);
  axes.insert(axes.end(), indices.axes.begin(), indices.axes.end());
  axes.insert(axes.end(), data.axes.begin() + axis + 1, data.axes.end());
  // The importers leave this shortcut to us, since whether it applies depends on the sizes.
  if (indices.value.is_constant() && indices.value.rank() == 1) {
    const Ints picks = ReadInts(indices.value);
    if (picks[0] >= 0 && picks.back() < data.value.dim(axis) && picks == Iota(picks[0], picks[0] + std::ssize(picks)))
      return Fetched(data, Slice(data.value, axis, picks[0], picks.back() + 1), std::move(axes));
  }
  return Fetched(data, CloneWith(node, {data.value, indices.value}), std::move(axes));
}

Padded PadGatherEach(Padder& p, Value node) {
  const Padded data = p.Compact(p[node.input(0)], kEveryAxis);
  const Padded indices = SafeIndices(p, node, p.Compact(p[node.input(1)], kEveryAxis));
  std::vector<Layout> axes;
  axes.reserve(node.rank());
  for (int axis = 0; axis < node.rank(); ++axis) axes.push_back(p.Plain(node, axis));
  return Fetched(data, CloneWith(node, {data.value, indices.value}), std::move(axes));
}

// Updates that are padding are written to one more element at the end of an axis, which is then cut off.
Padded PadScatter(Padder& p, Value node) {
  const Padded updates = p.Compact(p[node.input(2)], kEveryAxis), given = p.Compact(p[node.input(1)], kEveryAxis);
  const Padded data = p.Compact(p[node.input(0)], kEveryAxis);
  Padded result{{}, data.axes, std::max(data.finite, updates.finite)};
  if (given.padded_axes() == 0) {
    result.value = CloneWith(node, {data.value, SafeIndices(p, node, given).value, updates.value});
    return result;
  }
  const auto axis = static_cast<int>(node.attrs().Int(kAxis));
  const std::vector<Extent> sizes = AddressedSizes(p, node);
  const int64_t end = node.dim(axis);
  Value spare = IntTensor(p.graph, {std::ssize(sizes)}, With(Ints(sizes.size(), 0), 0, end), given.value.dtype());
  Value indices = Select(p.Mask(given, kEveryAxis, {DType::kBool}), FromTrueEnd(p, given.value, sizes), spare);
  result.value = Slice(CloneWith(node, {PadAxis(data.value, axis, 0, 1), indices, updates.value}), axis, 0, end);
  return result;
}

}  // namespace hb::padding
