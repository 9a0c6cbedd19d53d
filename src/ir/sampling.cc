#include "ir/sampling.h"

#include "ir/ops.h"

namespace hb::sampling {
namespace {

Value Mirror(Value place, int64_t size, bool at_edge) {
  const int64_t period = std::max<int64_t>(at_edge ? 2 * size : 2 * size - 2, 1);
  Value rest = Binary(Op::kFmod, Max(place, (at_edge ? -1 : 0) - place), period);
  return Min(rest, (period - at_edge) - rest);
}

Values Weights(Value fraction, Interpolation mode) {
  if (mode == kBlendNearest) return {Scalar(fraction, 1)};
  if (mode == kBlendLinear) return {1 - fraction, fraction};
  const auto inner = [](Value d) { return (d * 1.25 - 2.25) * d * d + 1; };
  const auto outer = [](Value d) { return d * (1 - d) * (1 - d) * -0.75; };
  return {outer(fraction), inner(fraction), inner(1 - fraction), outer(1 - fraction)};
}

}  // namespace

Neighbors Around(Value coordinate, int64_t size, Interpolation mode, Outside outside) {
  if (outside <= kBorder) coordinate = Clip(coordinate, -3, size + 2);
  Value whole = mode == kBlendNearest ? Round(coordinate) : Floor(coordinate), first = Cast(whole, DType::kInt32);
  Neighbors neighbours;
  for (int offset = mode == kBlendCubic ? -1 : 0; Value weight : Weights(coordinate - whole, mode)) {
    Value place = first + offset++;
    if (outside > kBorder) place = Mirror(place, size, outside == kMirrorAtEdge);
    Value inside = Clip(place, 0, size - 1);
    neighbours.push_back({inside, outside == kZeros ? Select(Equal(inside, place), weight, 0) : weight});
  }
  return neighbours;
}

Value Blend(Value images, Value which, const std::vector<Neighbors>& axes, Op op) {
  Neighbors corners{{which, {}}};
  for (int axis = 1; const Neighbors& neighbours : axes) {
    Neighbors longer;
    for (const auto& [row, weight] : corners) {
      for (const Neighbor& next : neighbours) {
        longer.push_back({row * images.dim(axis) + next.place, weight ? weight * next.weight : next.weight});
      }
    }
    corners = std::move(longer);
    ++axis;
  }
  Value pixels = Reshape(images, {Product(images.shape(), 0, images.rank() - 1), images.dim(-1)}), result;
  for (const auto& [row, weight] : corners) {
    Value part = Gather(pixels, row, 0) * Unsqueeze(Cast(weight, pixels.dtype()), -1);
    result = result ? Binary(op, result, part) : part;
  }
  return result;
}

Value AtGrid(Value images, Value grid, Interpolation mode, SamplePadding padding, bool align_corners) {
  const int rank = images.rank() - 2;
  const int64_t count = images.dim(0), places = Product(grid.shape(), 1, rank + 1);
  const auto outside = padding == kSampleReflection && align_corners ? kMirrorAtCenter : static_cast<Outside>(padding);
  Value points = Reshape(grid, {count, places, rank});
  std::vector<Neighbors> axes;
  for (int i = 0; i < rank; ++i) {
    const int64_t size = images.dim(i + 1);
    Value unit = Reshape(Slice(points, 2, rank - 1 - i, rank - i), {count, places}) + 1;
    axes.push_back(Around(align_corners ? unit * ((size - 1) / 2.0) : unit * (size / 2.0) - 0.5, size, mode, outside));
  }
  return Blend(images, Reshape(Arange(images.graph(), count), {count, 1}), axes);
}

}  // namespace hb::sampling
