// Convolutions, pools, resizing and matrix products.
#include <cmath>

#include "padding/rules.h"

namespace hb::padding {
namespace {

using enum AttrKey;
using enum Op;

constexpr std::string_view kChannelsVary = "the size is that of its channels";

// How a convolution or a pool slides along one axis of the image.
struct Sliding {
  int axis;
  Extent from, count, before;
  int64_t span, stride;

  // The end of the last true window, counted from the start of the first.
  int64_t Reach(size_t sample) const { return (count[sample] - 1) * stride + span; }
  // How many true elements of an image of `size` a window covers.
  int64_t Covered(int64_t window, int64_t size, int64_t border) const {
    return std::max<int64_t>(
        std::min(window * stride - border + span, size) - std::max<int64_t>(window * stride - border, 0), 1);
  }
};

Sliding SlidingOf(const Padder& p, Value node, int axis) {
  const Attrs& attrs = node.attrs();
  const int64_t span = node.is(kConv) ? (node.input(1).dim(axis - 1) - 1) * attrs.List(kDilation)[axis - 1] + 1
                                      : attrs.List(kFilterSize)[axis - 1];
  return {
      axis, p.ExtentOf(node.input(0), axis), p.ExtentOf(node, axis), p.Listed(node, kPadAmount, size_t{2} * (axis - 1)),
      span, attrs.List(kStride)[axis - 1]};
}

// Where the border before the image depends on the size, as auto_pad's does with a stride, the image is given its
// borders by a Gather. Those of a maximum repeat the edge, and the others are zeros.
Padded WithBorders(Padder& p, Padded x, const Sliding& slide, bool repeats_edge) {
  if (!repeats_edge) {
    x.value = PadAxis(x.value, slide.axis, 0, 1);
    if (x.stored) x.value = Dequantize(Quantize(x.value, *x.stored), x.value.dtype());
    x.sign = std::min(x.sign, Sign::kNotNegative);
  }
  const Extent length = p.Each([&](size_t sample) { return slide.Reach(sample); });
  const std::vector<Extent> key{slide.from, slide.before, {repeats_edge}};
  return p.Remap(std::move(x), slide.axis, length, Mapping::kWindow, key, [&](size_t sample) {
    Ints sources = Iota(-slide.before[sample], length[sample] - slide.before[sample]);
    for (int64_t& source : sources) {
      const int64_t inside = std::clamp<int64_t>(source, 0, slide.from[sample] - 1);
      source = repeats_edge || source == inside ? inside : slide.from[0];
    }
    return sources;
  });
}

// An average that leaves the border out has counted the padding. This factor puts the true count in its place.
Value Recount(Padder& p, Value pooled, const Sliding& slide) {
  p.RequireFloats();
  const TensorType type(pooled.dtype(), With(Shape(4, 1), slide.axis, slide.count[0]));
  const std::vector<Extent> key{slide.from, slide.count, slide.before, {slide.span, slide.stride}};
  return pooled * p.MakeFeed(FeedKind::kWeights, key, type, [&](size_t sample) {
    std::vector<double> factors(slide.count[0], 1);
    for (int64_t i = 0; i < slide.count[sample]; ++i) {
      const int64_t counted = Varies(slide.before) ? slide.span : slide.Covered(i, slide.from[0], slide.before[0]);
      factors[i] = static_cast<double>(counted) /
                   static_cast<double>(slide.Covered(i, slide.from[sample], slide.before[sample]));
    }
    return factors;
  });
}

// Linear interpolation along one axis, at places that the host computes.
Padded Interpolate(Padder& p, Value node, const Padded& x, int axis) {
  p.RequireFloats();
  const Extent from = p.ExtentOf(node.input(0), axis), to = p.ExtentOf(node, axis);
  const Extent corners = p.Each([&](size_t sample) { return p.AttrsOf(node, sample).Int(kAlignCorners); });
  const Extent centers = p.Each([&](size_t sample) { return p.AttrsOf(node, sample).Int(kHalfPixel); });
  const auto places = [&](size_t sample) {
    const auto size = static_cast<double>(from[sample]), count = static_cast<double>(to[sample]);
    const double shift = centers[sample] != 0 ? 0.5 : 0;
    std::vector<double> all(to[sample]);
    for (double i = 0; double& place : all) {
      place = corners[sample] != 0 ? i * (size - 1) / std::max(count - 1, 1.0) : (i + shift) * size / count - shift;
      place = std::clamp(place, 0.0, size - 1);
      ++i;
    }
    return all;
  };
  const auto neighbor = [&](int64_t offset) {
    return p.Remap(x, axis, to, Mapping::kResize, {from, corners, centers, {offset}}, [&](size_t sample) {
      Ints sources;
      for (const double place : places(sample))
        sources.push_back(std::min(static_cast<int64_t>(place) + offset, from[sample] - 1));
      return sources;
    });
  };
  const TensorType type(node.dtype(), With(Shape(4, 1), axis, to[0]));
  Value share = p.MakeFeed(FeedKind::kShares, {from, to, corners, centers}, type, [&](size_t sample) {
    std::vector<double> shares = places(sample);
    for (double& place : shares) place -= std::floor(place);
    shares.resize(to[0]);
    return shares;
  });
  const Padded below = neighbor(0);
  return {below.value * (1 - share) + neighbor(1).value * share, below.axes, below.finite};
}

}  // namespace

Values WithWeights(const Padder& p, Value node, Value first) {
  Values inputs{first};
  for (size_t i = 1; i < node->inputs.size(); ++i) {
    if (p[node.input(i)].padded_axes() != 0) p.Refuse("the size is that of its weights");
    inputs.push_back(p[node.input(i)].value);
  }
  return inputs;
}

Padded PadWindows(Padder& p, Value node) {
  Padded x = p[node.input(0)];
  if (node.is(kConv) && !x.axes[3].empty()) p.Refuse(kChannelsVary);
  std::vector<Layout> axes = x.axes;
  Ints pads = node.attrs().List(kPadAmount);
  AxisSet reached = 0;  // the axes along which a true window covers padding
  std::vector<Sliding> miscounted;
  for (const int axis : {1, 2}) {
    const Sliding slide = SlidingOf(p, node, axis);
    if (slide.span == 1 && slide.stride == 1 && slide.count == slide.from && std::ranges::max(slide.before) == 0)
      continue;
    x = p.Compact(std::move(x), Only(axis));
    axes[axis] = p.Plain(node, axis);
    const auto reaches = [&](size_t sample) {
      return slide.from[sample] < slide.from[0] && slide.Reach(sample) - slide.before[sample] > slide.from[sample];
    };
    if (Varies(slide.before)) {
      x = WithBorders(p, std::move(x), slide, node.is(kMaxPool));
      pads[2 * axis - 2] = pads[2 * axis - 1] = 0;
    } else if (p.InAny(reaches)) {
      reached |= Only(axis);
    } else {
      continue;
    }
    if (node.is(kAvgPool) && node.attrs().Int(kCountPad) == 0) miscounted.push_back(slide);
  }
  if (!node.is(kMaxPool)) x = p.Tamed(std::move(x));
  const double neutral = node.is(kMaxPool) && x.sign == Sign::kAny ? -INFINITY : 0;
  x = p.Fill(std::move(x), reached, neutral);
  Padded result{CloneWith(node, WithWeights(p, node, x.value), node.attrs().With({kPadAmount, pads})), axes};
  for (const Sliding& slide : miscounted) result.value = Recount(p, result.value, slide);
  if (node.is(kConv)) return result;
  result.finite = x.finite;
  result.sign = std::min(x.sign, Sign::kNotNegative);
  if (node.is(kMaxPool)) result.stored = x.stored;
  for (const int axis : {1, 2}) result.Spill(axis);
  return node.is(kMaxPool) && reached != 0 ? p.Tamed(std::move(result)) : result;
}

Padded PadTransposeConv(Padder& p, Value node) {
  Padded x = p.Tamed(p.Compact(p[node.input(0)], Only(1) | Only(2)));
  if (!x.axes[3].empty()) p.Refuse(kChannelsVary);
  std::vector<Layout> axes = x.axes;
  AxisSet reached = 0;  // the axes along which padding adds to a true result
  for (const int axis : {1, 2}) {
    const Extent from = p.ExtentOf(node.input(0), axis), to = p.ExtentOf(node, axis);
    const Extent cropped = p.Listed(node, kPadAmount, size_t{2} * (axis - 1));
    if (Varies(cropped)) p.Refuse("what it crops depends on the size");
    const int64_t stride = node.attrs().List(kStride)[axis - 1];
    if (p.InAny([&](size_t sample) { return to[sample] > from[sample] * stride - cropped[0]; })) reached |= Only(axis);
    axes[axis] = p.Plain(node, axis);
  }
  return {CloneWith(node, WithWeights(p, node, p.Fill(std::move(x), reached, 0).value)), std::move(axes)};
}

Padded PadResize(Padder& p, Value node) {
  // A neighbor with a weight of zero is read too.
  Padded x = p.Tamed(p[node.input(0)]);
  const Attrs& attrs = node.attrs();
  const bool has_one_mapping = !p.InAny([&](size_t sample) {
    const Attrs& own = p.AttrsOf(node, sample);
    return own.Int(kAlignCorners) != attrs.Int(kAlignCorners) || own.Int(kHalfPixel) != attrs.Int(kHalfPixel);
  });
  for (const int axis : {1, 2}) {
    const Extent from = p.ExtentOf(node.input(0), axis), to = p.ExtentOf(node, axis);
    if (from == to || (has_one_mapping && !Varies(from) && !Varies(to))) continue;
    x = p.Compact(std::move(x), Only(axis));
    if (!has_one_mapping || attrs.Int(kAlignCorners) != 0 ||
        p.InAny([&](size_t sample) { return to[sample] * from[0] != to[0] * from[sample]; })) {
      x = Interpolate(p, node, x, axis);
      continue;
    }
    // At one ratio the places are those of the capacity, and the last ones need only the edge repeated after them.
    x = p.Remap(std::move(x), axis, from, Mapping::kRange, {p.Fixed(0), p.Fixed(1)},
                [&](size_t sample) { return Iota(0, from[sample]); });
  }
  Padded result{x.value.shape() == node.shape() ? x.value : CloneWith(node, {x.value}), x.axes, x.finite};
  for (const int axis : {1, 2}) {
    if (x.value.dim(axis) != node.dim(axis)) result.axes[axis] = p.Plain(node, axis);
    result.Spill(axis);
  }
  return result;
}

Padded PadMatMul(Padder& p, Value node) {
  const int rows = node.rank() - 2, columns = node.rank() - 1;
  std::array in{p[node.input(0)], p[node.input(1)]};
  Padded result{{}, Align(p, node, in, Only(rows) | Only(columns)).axes};
  auto& [a, b] = in;
  const int a_inner = a.value.rank() - (node.attrs().Int(kTransposeA) != 0 ? 2 : 1);
  const int b_inner = b.value.rank() - (node.attrs().Int(kTransposeB) != 0 ? 1 : 2);
  const int a_outer = 2 * a.value.rank() - 3 - a_inner, b_outer = 2 * b.value.rank() - 3 - b_inner;
  const bool differ = a.axes[a_inner] != b.axes[b_inner];
  a = p.Tamed(p.Compact(a, differ ? Only(a_inner) : 0));
  b = p.Tamed(p.Compact(b, (differ ? Only(b_inner) : 0) | (node.input(2) ? Only(b_outer) : 0)));
  // Both are finite in their padding now, so zeros in one of them are enough.
  if ((a.zeros & Only(a_inner)) == 0 && (b.zeros & Only(b_inner)) == 0) {
    const bool fills_a = b.value.is_constant() || (!a.value.is_constant() && a.value.count() <= b.value.count());
    Padded& filled = fills_a ? a : b;
    filled = p.Fill(filled, Only(fills_a ? a_inner : b_inner), 0);
  }
  Values inputs{a.value, b.value};
  if (node.input(2)) inputs.push_back(p.Tamed(p.Compact(p[node.input(2)], kEveryAxis)).value);
  result.value = CloneWith(node, std::move(inputs));
  result.axes[rows] = a.axes[a_outer];
  result.axes[columns] = b.axes[b_outer];
  return result;
}

Padded PadAcrossLastAxis(Padder& p, Value node) {
  const Padded x = p.Tamed(p[node.input(0)]);
  if (!x.axes.back().empty()) p.Refuse(kChannelsVary);
  return {CloneWith(node, WithWeights(p, node, x.value)), x.axes};
}

}  // namespace hb::padding
