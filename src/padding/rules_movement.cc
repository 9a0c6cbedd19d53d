// Operators that move values to places that follow from shapes. Where those places depend on a true size, the host
// computes them, and a Gather does the moving.
#include <cmath>

#include "ir/reference.h"
#include "padding/rules.h"

namespace hb::padding {
namespace {

using enum AttrKey;

// The factors of the axes from `begin` to `end` of a node, as if they were one axis. Fixed sizes are among them.
Layout FactorsOf(const Padder& p, const Padded& x, int begin, int end) {
  Layout factors;
  for (int axis = begin; axis < end; ++axis) {
    if (x.axes[axis].empty()) factors.push_back(p.Fixed(x.value.dim(axis)));
    factors.insert(factors.end(), x.axes[axis].begin(), x.axes[axis].end());
  }
  return factors;
}

bool Divides(const Extent& divisor, const Extent& extent) {
  return std::ranges::equal(divisor, extent, [](int64_t a, int64_t b) { return b % a == 0; });
}

Extent Over(Extent extent, const Extent& divisor) {
  std::ranges::transform(extent, divisor, extent.begin(), std::divides());
  return extent;
}

// Deals the factors out to the axes of the reshape `node`. Null if no layouts describe its result.
std::optional<std::vector<Layout>> Deal(const Padder& p, Layout factors, Value node) {
  std::vector<Layout> axes(node.rank());
  for (int axis = node.rank(); axis-- > 0;) {
    Layout taken;
    for (Extent missing = p.ExtentOf(node, axis); missing[0] > 1; missing = Over(missing, taken.front())) {
      if (factors.empty()) return std::nullopt;
      if (Divides(factors.back(), missing)) {
        taken.insert(taken.begin(), factors.back());
        factors.pop_back();
      } else if (!Varies(missing) && Divides(missing, factors.back())) {
        taken.insert(taken.begin(), missing);
        factors.back() = Over(factors.back(), missing);
      } else {
        return std::nullopt;
      }
      // No factor may be longer in a sample than at the capacity.
      if (std::ranges::max(Over(missing, taken.front())) > missing[0] / taken.front()[0]) return std::nullopt;
    }
    axes[axis] = Simplified(taken);
  }
  return axes;
}

// The axes that the reshape changes become one, along which each true element is fetched to its place.
Padded ReshapeByGather(Padder& p, Value node, Padded x) {
  Value input = node.input(0);
  const int fewest = std::min(input.rank(), node.rank());
  int front = 0, back = 0;
  while (front < fewest && p.ExtentOf(input, front) == p.ExtentOf(node, front)) ++front;
  while (front + back < fewest &&
         p.ExtentOf(input, input.rank() - 1 - back) == p.ExtentOf(node, node.rank() - 1 - back)) {
    ++back;
  }
  const Layout from = FactorsOf(p, x, front, input.rank() - back);
  Layout to;
  std::vector<Layout> axes(x.axes.begin(), x.axes.begin() + front);
  for (int axis = front; axis < node.rank() - back; ++axis) {
    to.push_back(p.ExtentOf(node, axis));
    axes.push_back(p.Plain(node, axis));
  }
  axes.insert(axes.end(), x.axes.end() - back, x.axes.end());
  const int64_t count = Product(node.shape(), front, node.rank() - back);
  std::vector<Extent> key = from;
  key.emplace_back();
  key.insert(key.end(), to.begin(), to.end());
  x.value = Reshape(x.value, {Product(node.shape(), 0, front), count, Product(node.shape(), node.rank() - back)});
  x.axes.assign(3, {});
  x = p.Remap(std::move(x), 1, p.Fixed(count), Mapping::kReshape, key, [&](size_t sample) {
    const Ints sources = PlacesOf(from, sample), targets = PlacesOf(to, sample);
    Ints indices(count, 0);
    for (size_t i = 0; i < targets.size(); ++i) indices[targets[i]] = sources[i];
    return indices;
  });
  x.value = Reshape(x.value, node.shape());
  x.axes = std::move(axes);
  x.zeros = 0;
  for (int axis = front; axis < node.rank() - back; ++axis) x.Spill(axis);
  return x;
}

Padded SliceAlong(Padder& p, Value node, Padded x, int axis, Ints& ranges) {
  const Extent from = p.ExtentOf(node.input(0), axis), count = p.ExtentOf(node, axis);
  const Extent begin = p.Listed(node, kRanges, 3 * axis), step = p.Listed(node, kRanges, 3 * axis + 2);
  const bool is_steady =
      !Varies(begin) && !p.InAny([&](size_t sample) { return count[sample] > 1 && step[sample] != step[0]; });
  if (is_steady && begin[0] == 0 && step[0] == 1 && count == from) return x;
  x = p.Compact(std::move(x), Only(axis));
  if (is_steady) {
    x.axes[axis] = p.Plain(node, axis);
    const auto spills = [&](size_t sample) {
      return count[sample] < count[0] && begin[0] + count[sample] * step[0] < from[sample];
    };
    if (p.InAny(spills)) x.Spill(axis);
    return x;
  }
  std::ranges::copy(Ints{0, count[0], 1}, ranges.begin() + ptrdiff_t{3} * axis);
  return p.Remap(std::move(x), axis, count, Mapping::kRange, {begin, step}, [&](size_t sample) {
    Ints sources = Iota(0, count[sample]);
    for (int64_t& source : sources) source = begin[sample] + source * step[sample];
    return sources;
  });
}

}  // namespace

Padded PadReshape(Padder& p, Value node) {
  Padded x = p[node.input(0)];
  std::optional<std::vector<Layout>> axes = std::vector<Layout>(node.rank());
  if (x.padded_axes() != 0) axes = Deal(p, Simplified(FactorsOf(p, x, 0, x.value.rank())), node);
  if (!axes) return ReshapeByGather(p, node, std::move(x));
  AxisSet zeros = (x.padded_axes() & ~x.zeros) == 0 ? kEveryAxis : 0;
  for (int axis = 0; axis < x.value.rank(); ++axis) {
    if ((x.zeros & Only(axis)) == 0) continue;
    const std::optional<int> after = AxisAfterReshape(x.value.shape(), axis, node.shape());
    if (after && (*axes)[*after] == x.axes[axis]) zeros |= Only(*after);
  }
  x.value = Reshape(x.value, node.shape());
  x.axes = std::move(*axes);
  x.zeros = zeros;
  return x;
}

Padded PadTranspose(Padder& p, Value node) {
  const Padded& x = p[node.input(0)];
  const Ints& perm = node.attrs().List(kPerm);
  Padded result = x;
  result.value = Transpose(x.value, perm);
  result.zeros = 0;
  for (int axis = 0; axis < node.rank(); ++axis) {
    result.axes[axis] = x.axes[perm[axis]];
    if ((x.zeros & Only(perm[axis])) != 0) result.zeros |= Only(axis);
  }
  return result;
}

Padded PadSlice(Padder& p, Value node) {
  Padded x = p[node.input(0)];
  Ints ranges = node.attrs().List(kRanges);
  for (int axis = 0; axis < node.rank(); ++axis) x = SliceAlong(p, node, std::move(x), axis, ranges);
  x.value = Slice(x.value, std::move(ranges));
  return x;
}

Padded PadConcat(Padder& p, Value node) {
  const auto axis = static_cast<int>(node.attrs().Int(kAxis));
  std::vector<Padded> parts;
  std::vector<Extent> lengths;
  for (Value input : node->inputs) {
    parts.push_back(p.Compact(p[input], Only(axis)));
    lengths.push_back(p.ExtentOf(input, axis));
  }
  Padded result = Align(p, node, parts, Only(axis));
  result.sign = Sign::kPositive;
  result.zeros = ~Only(axis);
  result.stored = parts[0].stored;
  Values values;
  for (const Padded& part : parts) {
    values.push_back(part.value);
    result.sign = std::min(result.sign, part.sign);
    result.zeros &= part.zeros;
    if (part.stored != result.stored) result.stored.reset();
  }
  result.value = CloneWith(node, std::move(values));
  if (std::none_of(lengths.begin(), lengths.end() - 1, Varies)) {
    result.axes[axis] = p.Plain(node, axis);
    result.zeros |= parts.back().zeros & Only(axis);
    return result;
  }
  return p.Remap(std::move(result), axis, p.ExtentOf(node, axis), Mapping::kConcat, lengths, [&](size_t sample) {
    Ints sources;
    int64_t start = 0;
    for (const Extent& length : lengths) {
      for (int64_t i = 0; i < length[sample]; ++i) sources.push_back(start + i);
      start += length[0];
    }
    return sources;
  });
}

Padded PadTile(Padder& p, Value node) {
  Padded x = p[node.input(0)];
  for (int axis = 0; axis < node.rank(); ++axis) {
    const Extent copies = p.Listed(node, kMultiples, axis);
    if (std::ranges::max(copies) > copies[0]) p.Refuse("it broadcasts an axis at one size and not at another");
    Layout factors = FactorsOf(p, x, axis, axis + 1);
    factors.insert(factors.begin(), copies);
    x.axes[axis] = Simplified(factors);
    if (Varies(copies)) x.Spill(axis);
  }
  x.value = Tile(x.value, node.attrs().List(kMultiples));
  return x;
}

Padded PadBorder(Padder& p, Value node) {
  Padded x = p[node.input(0)];
  const auto scheme = static_cast<PadScheme>(node.attrs().Int(kScheme));
  const double value = node.attrs().Real(kPadValue);
  Ints pads = node.attrs().List(kPadAmount);
  std::vector<int> bordered;
  if (std::isinf(value)) x.stored.reset();
  for (int axis = 0; axis < node.rank(); ++axis) {
    const Extent from = p.ExtentOf(node.input(0), axis), length = p.ExtentOf(node, axis);
    if (from == length) continue;
    bordered.push_back(axis);
    x = p.Compact(std::move(x), Only(axis));
    const Extent before = p.Listed(node, kPadAmount, 2 * axis), after = p.Listed(node, kPadAmount, 2 * axis + 1);
    if (!Varies(before) && (scheme == kPadConstant || !Varies(from))) {
      if (std::ranges::max(after) > 0) x = p.Fill(std::move(x), Only(axis), value);
      continue;
    }
    pads[2 * axis] = pads[2 * axis + 1] = 0;
    // A constant border is fetched from one more element, at the end of the axis.
    if (scheme == kPadConstant) x.value = PadAxis(x.value, axis, 0, 1, value);
    x.stored = scheme == kPadConstant ? std::nullopt : x.stored;
    x.zeros = value == 0 ? x.zeros : 0;
    x = p.Remap(std::move(x), axis, length, Mapping::kBorder, {from, before, {scheme}}, [&](size_t sample) {
      Ints sources = Iota(-before[sample], length[sample] - before[sample]);
      for (int64_t& source : sources) {
        if (source >= 0 && source < from[sample]) continue;
        source = scheme == kPadConstant ? from[0] : PaddedSource(source, from[sample], scheme);
      }
      return sources;
    });
  }
  x.value = Pad(x.value, pads, scheme, value);
  for (const int axis : bordered) {
    x.axes[axis] = p.Plain(node, axis);
    if (scheme != kPadConstant) x.Spill(axis);
    x.zeros &= ~Only(axis);
  }
  if (bordered.empty() || scheme != kPadConstant) return x;
  x.stored.reset();
  x.sign = std::min(x.sign, SignOfNumber(value));
  if (value != 0) x.zeros = 0;
  if (IsFloat(node.dtype()) && !IsTame({value, value})) x.finite = Finite::kNothing;
  return x;
}

Padded PadBlocks(Padder& p, Value node) {
  Padded x = p.Compact(p[node.input(0)], Only(1) | Only(2));
  if (!x.axes[3].empty()) p.Refuse("the size is that of its channels");
  x.value = CloneWith(node, {x.value});
  for (const int axis : {1, 2}) x.axes[axis] = p.Plain(node, axis);
  return x;
}

}  // namespace hb::padding
