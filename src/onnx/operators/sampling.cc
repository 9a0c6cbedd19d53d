// Operators that sample an image between its pixels.
#include "ir/sampling.h"

#include <cmath>

#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"
#include "onnx/operators/windows.h"

namespace hb::onnx {
namespace {

using namespace sampling;

void CheckGridSample(Import& op) {
  if (!IsFloat(op.InputInfo(0).dtype.value_or(DType::kFloat32))) Refuse("the image must hold floats");
}

// Whether kGridSample is precise enough. It reads its grid in fp16, unless that is quantized. On a small image that
// moves a point by at most 1/64 of a pixel, which blending hides, but which may make another pixel the nearest.
bool SuitsPrimitive(const Import& op, Interpolation mode) {
  constexpr int64_t kLongestSide = 128;
  if (op.dialect() == Dialect::kQnnIntegers) return true;
  Value x = op.Input(0);
  if (!PrefersWholeOperators(op) || x.dtype() == DType::kFloat64) return false;
  const bool is_quantized = x.is(Op::kDequantize) && op.Input(1).is(Op::kDequantize);
  return is_quantized || (mode == kBlendLinear && std::max(x.dim(2), x.dim(3)) <= kLongestSide);
}

Value GridSample(Import& op) {
  Value x = op.Input(0), grid = Cast(op.Input(1), WorkingType(x));
  RequireRank(x, 3, kMaxRank);
  const int rank = x.rank() - 2;
  Require(grid.rank() == x.rank() && grid.dim(-1) == rank && grid.dim(0) == x.dim(0),
          "the grid does not fit the image");
  constexpr Interpolation kModes[] = {kBlendLinear, kBlendLinear, kBlendNearest, kBlendCubic, kBlendCubic};
  const Interpolation mode = kModes[op.Choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})];
  const bool corners = op.Flag("align_corners");
  const auto padding = static_cast<SamplePadding>(op.Choice("padding_mode", {"zeros", "border", "reflection"}));
  if (rank == 2 && mode != kBlendCubic && x.count() > 0 && SuitsPrimitive(op, mode)) {
    const Attrs attrs{{AttrKey::kAlignCorners, corners},
                      {AttrKey::kMode, int{mode == kBlendNearest ? kSampleNearest : kSampleLinear}},
                      {AttrKey::kPaddingMode, int{padding}}};
    return MoveAxis(Make(Op::kGridSample, {MoveAxis(x, 1, -1), Cast(op.Input(1), x.dtype())}, attrs), -1, 1);
  }
  Value y = AtGrid(MoveAxis(x, 1, -1), grid, mode, padding, corners);
  return MoveAxis(Reshape(y, With(grid.shape(), rank + 1, x.dim(1))), -1, 1);
}

Value AffineGrid(Import& op) {
  Value theta = op.Input(0);
  RequireRank(theta, 3);
  const int rank = static_cast<int>(std::min<int64_t>(theta.dim(1), kMaxRank));
  const Shape image = Part(Sizes(op.ConstantInts(1), rank + 2, 0, "size"), 2);
  RequireShape(theta, {theta.dim(0), rank, rank + 1});
  const bool corners = op.Flag("align_corners");
  Values columns{Full(op.graph(), {WorkingType(theta), image}, 1)};
  for (int i = 0; i < rank; ++i) {
    Value pixel = Cast(Ramp(op.graph(), image[i], i, rank), WorkingType(theta));
    Value unit = corners ? pixel * (2.0 / std::max<int64_t>(image[i] - 1, 1)) - 1 : (pixel * 2 + 1) / image[i] - 1;
    columns.insert(columns.begin(), BroadcastTo(unit, image));
  }
  Value points = Cast(Reshape(Stack(columns, -1), {1, Product(image), rank + 1}), theta.dtype());
  return Reshape(MatMul(points, theta, false, true), Join(Join({theta.dim(0)}, image), {rank}));
}

// The pixel that each tap sees is sampled into a channel of its own, and a convolution of size one does the rest.
Value DeformConv(Import& op) {
  Value x = op.Input(0), weights = op.Input(1);
  RequireRank(x, 3, kMaxRank);
  RequireRank(weights, x.rank());
  const Ints image = Part(x.shape(), 2), kernel = Part(weights.shape(), 2);
  Require(op.List("kernel_shape", kernel) == kernel, "kernel_shape is not the shape of the weights");
  const Window window = ReadWindow(op, image, kernel);
  const Ints counts = Each(window, &Slide::count);
  const int rank = x.rank() - 2;
  const int64_t groups = Size(op.Int("offset_group", 1), 1, "offset_group"), planes = x.dim(0) * groups;
  const int64_t taps = Product(kernel), points = Product(counts), depth = x.dim(1) / groups;
  Value offsets = Reshape(Cast(op.Input(2), WorkingType(x)), {planes, taps, rank, points});
  std::vector<Neighbors> axes;
  for (int i = 0; i < rank; ++i) {
    Value tap = BroadcastTo(Ramp(op.graph(), kernel[i], i, rank) * window[i].dilation, kernel);
    Value origin = BroadcastTo(Ramp(op.graph(), counts[i], i, rank) * window[i].stride - window[i].before, counts);
    Value rest = Cast(Reshape(tap, {taps, 1}) + Reshape(origin, {points}), offsets.dtype());
    axes.push_back(Around(Take(offsets, 2, i) + rest, image[i], kBlendLinear, kZeros));
  }
  Value seen = Blend(MoveAxis(Reshape(x, Join({planes, depth}, image)), 1, -1), Ramp(op.graph(), planes, 0, 3), axes);
  if (op.HasInput(4)) seen = seen * Reshape(op.Input(4), {planes, taps, points, 1});
  seen = Transpose(Reshape(seen, {x.dim(0), groups, taps, points, depth}), {0, 3, 1, 4, 2});
  Value filter = Transpose(Reshape(weights, {1, weights.dim(0), weights.dim(1) * taps}), {0, 2, 1});
  Value y = ConvolveChannelsLast(Reshape(seen, {x.dim(0), points, x.dim(1) * taps}), filter, op.Optional(3), {Slide{}},
                                 op.Int("group", 1));
  return MoveAxis(Reshape(y, Join(Join({x.dim(0)}, counts), {weights.dim(0)})), -1, 1);
}

// The bins of each region along one axis. `start` and `width` are [regions, 1, 1].
struct Bins {
  Value start, width;
  int64_t count, size;

  Value First() const { return start + Cast(Ramp(start.graph(), count, 1, 3), start.dtype()) * width; }
  // A sample further than one pixel from the image counts as zero.
  Value Counts(Value sample) const { return And(GreaterEqual(sample, -1), LessEqual(sample, size)); }
};

Value PoolFixedSamples(Value images, Value which, const std::vector<Bins>& bins, int64_t samples, bool is_max) {
  std::vector<Neighbors> axes;
  for (const Bins& axis : bins) {
    Value sample =
        axis.First() + (Cast(Arange(images.graph(), samples), axis.start.dtype()) + 0.5) * axis.width / samples;
    sample = Reshape(sample, With({which.count(), 1, 1}, std::ssize(axes) + 1, axis.count * samples));
    axes.push_back(Around(Clip(sample, 0, axis.size - 1), axis.size, kBlendLinear, kBorder));
    for (Neighbor& neighbour : axes.back()) neighbour.weight = Select(axis.Counts(sample), neighbour.weight, 0);
  }
  return Make(is_max ? Op::kMaxPool : Op::kAvgPool, {Blend(images, which, axes, is_max ? Op::kMax : Op::kAdd)},
              {{AttrKey::kFilterSize, Ints(2, samples)},
               {AttrKey::kStride, Ints(2, samples)},
               {AttrKey::kPadAmount, Ints(4, 0)}});
}

// The weight of each pixel in each bin, [regions, bins, pixels], when a bin takes as many samples as it is wide. That
// number depends on the data. But the samples are then more than half a pixel apart, so only a few can touch any pixel,
// and it is enough to visit those, starting one pixel before it.
Value AdaptiveShares(const Bins& axis) {
  Value samples = Max(Ceil(axis.width), 1), step = Max(axis.width / samples, 0x1p-10);
  Value pixel = Cast(Arange(step.graph(), axis.size), step.dtype()), shares;
  Value first = Max(Floor((pixel - 1 - axis.First()) / step - 0.5), 0);
  for (int i = 0; i < 6; ++i) {
    Value index = first + i, sample = axis.First() + (index + 0.5) * axis.width / samples;
    Value share = Relu(1 - Abs(Clip(sample, 0, axis.size - 1) - pixel));
    shares = Plus(shares, Select(And(Less(index, Ceil(axis.width)), axis.Counts(sample)), share, 0));
  }
  return shares / samples;
}

Value PoolAdaptively(Import& op, Value images, Value which, const std::vector<Bins>& bins) {
  const int64_t regions = which.count(), rows = images.dim(0) * images.dim(1);
  Value chosen = Equal(Unsqueeze(which, -1), Ramp(op.graph(), images.dim(0), 2, 4));
  Value down = Cast(Select(chosen, Unsqueeze(AdaptiveShares(bins[0]), 2), 0), images.dtype());
  Value y = MatMul(Reshape(down, {regions * bins[0].count, rows}), Reshape(images, {rows, Product(images.shape(), 2)}));
  return MatMul(Cast(Unsqueeze(AdaptiveShares(bins[1]), 1), images.dtype()),
                Reshape(y, {regions, bins[0].count, images.dim(2), images.dim(3)}));
}

void CheckRoiAlign(Import& op) {
  if (op.Int("sampling_ratio", 0) > 0) return;
  if (op.Choice("mode", {"avg", "max"})) Refuse("mode=max needs a sampling_ratio above 0");
  constexpr int64_t kMaxPixels = 4096;
  const auto& dims = op.InputInfo(0).dims;
  const auto fits = [&](size_t axis) { return (*dims)[axis].size >= 0 && (*dims)[axis].size <= kMaxPixels; };
  if (!dims || dims->size() != 4 || !fits(2) || !fits(3) || (*dims)[2].size * (*dims)[3].size > kMaxPixels) {
    Refuse("with sampling_ratio=0 the image must have a static size of at most {} pixels", kMaxPixels);
  }
}

Value RoiAlign(Import& op) {
  RequireRank(op.RawInput(0), 4);
  Value images = Transpose(op.Input(0), kToChannelsLast), which = Along(Cast(op.Input(2), DType::kInt32), 0, 3);
  RequireShape(op.RawInput(1), {which.count(), 4});
  const bool centered =
      !op.Choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) && op.version() >= 16;
  Value boxes =
      Unsqueeze(Cast(op.Input(1), WorkingType(images)), 1) * op.Real("spatial_scale", 1) - (centered ? 0.5 : 0);
  std::vector<Bins> bins;
  for (int i = 0; i < 2; ++i) {
    const int64_t count = Size(op.Int(i == 0 ? "output_height" : "output_width", 1), 1, "the output's size");
    Value start = Slice(boxes, 2, 1 - i, 2 - i), length = Slice(boxes, 2, 3 - i, 4 - i) - start;
    bins.push_back({start, (centered ? length : Max(length, 1)) / count, count, images.dim(i + 1)});
  }
  const int64_t samples = Size(std::max<int64_t>(op.Int("sampling_ratio", 0), 0), 0, "sampling_ratio");
  const bool is_max = op.Choice("mode", {"avg", "max"});
  return Transpose(
      samples ? PoolFixedSamples(images, which, bins, samples, is_max) : PoolAdaptively(op, images, which, bins),
      kToChannelsFirst);
}

// The largest value in each of `count` bins between two pixels along `axis`. Appends to `filled` whether each bin holds
// a pixel, so that the caller can zero the empty ones.
Value MaxOfBins(Value x, int axis, int64_t first, int64_t last, int64_t count, Ints& filled) {
  const float width = static_cast<float>(std::max<int64_t>(last - first + 1, 1)) / count;
  Values parts;
  for (int64_t i = 0; i < count; ++i) {
    const auto place = [&](float at) { return std::clamp<int64_t>(first + static_cast<int64_t>(at), 0, x.dim(axis)); };
    const int64_t begin = place(std::floor(i * width)), end = place(std::ceil((i + 1) * width));
    filled.push_back(begin < end);
    parts.push_back(begin < end ? Reduce(Op::kReduceMax, Slice(x, axis, begin, end), {axis}) : Slice(x, axis, 0, 1));
  }
  return Concat(std::move(parts), axis);
}

Value MaxRoiPool(Import& op) {
  Value x = op.Input(0);
  RequireRank(x, 4);
  const int64_t regions = op.RawInput(1).dim(0);
  RequireShape(op.RawInput(1), {regions, 5});
  const Ints pooled = Sizes(op.List("pooled_shape"), 2, 1, "pooled_shape");
  Steps(Steps(regions) * (pooled[0] + pooled[1]));
  const Ints images = ReadInts(Take(op.Constant(1), 1, 0));
  const std::vector<double> boxes = ReadDoubles(op.Constant(1) * op.Real("spatial_scale", 1));
  const auto edge = [&](int64_t at) { return std::llround(std::clamp<double>(boxes[at], -INT32_MAX, INT32_MAX)); };
  Values parts{Full(op.graph(), {x.dtype(), Join({0, x.dim(1)}, pooled)}, 0)};
  for (int64_t i = 0; i < regions; ++i) {
    Require(images[i] >= 0 && images[i] < x.dim(0), "a region names image {}", images[i]);
    Ints rows, columns;
    Value y = MaxOfBins(Slice(x, 0, images[i], images[i] + 1), 2, edge(5 * i + 2), edge(5 * i + 4), pooled[0], rows);
    y = MaxOfBins(y, 3, edge(5 * i + 1), edge(5 * i + 3), pooled[1], columns);
    Value filled = And(IntTensor(op.graph(), {pooled[0], 1}, rows, DType::kBool),
                       IntTensor(op.graph(), {pooled[1]}, columns, DType::kBool));
    parts.push_back(Select(filled, y, 0));
  }
  return Concat(std::move(parts), 0);
}

}  // namespace

Rows SamplingRows() {
  return {
      {"AffineGrid", 20, AffineGrid, {1}},
      {"DeformConv", 19, DeformConv},
      {"GridSample", 16, GridSample, {}, "floats only", CheckGridSample},
      {"MaxRoiPool", 1, MaxRoiPool, {1}},
      {"RoiAlign",
       10,
       RoiAlign,
       {},
       "`sampling_ratio=0` only for averages over a static image of up to 4,096 pixels",
       CheckRoiAlign},
      {"com.microsoft.GridSample", 1, GridSample, {}, "floats only", CheckGridSample},
  };
}

}  // namespace hb::onnx
