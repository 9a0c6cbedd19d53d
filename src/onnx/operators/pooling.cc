// Pools of any rank. Maxima and averages are separable, so a pool that no primitive covers is done one axis at a time.
#include <cmath>

#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"
#include "onnx/operators/windows.h"

namespace hb::onnx {
namespace {

using enum AttrKey;

// The means differ in what they divide by: the taps inside the image, those inside the padded image, or all taps.
enum class Pooling { kMax, kMeanOfImage, kMeanWithPadding, kMeanOfWindow };

double Least(Value x) { return IsFloat(x.dtype()) ? -kInfinity : Lowest(x.dtype()); }

// Multiplies each position along `axis` by `share` over the number of taps that count there.
Value Rescale(Value y, int axis, const Slide& slide, int64_t size, Pooling pooling, int64_t share) {
  const bool padded = pooling == Pooling::kMeanWithPadding, whole = pooling == Pooling::kMeanOfWindow;
  const int64_t begin = padded ? 0 : slide.before, end = slide.before + size + (padded ? slide.after : 0);
  std::vector<double> factors(slide.count);
  for (int64_t i = 0; i < slide.count; ++i) {
    const auto below = [&](int64_t limit) {
      return std::min(CeilDiv(std::max<int64_t>(limit - i * slide.stride, 0), slide.dilation), slide.size);
    };
    factors[i] = static_cast<double>(share) / (whole ? slide.size : std::max<int64_t>(below(end) - below(begin), 1));
  }
  return y * Along(Tensor(y.graph(), {y.dtype(), {slide.count}}, factors), axis, y.rank());
}

Value PoolImage(Value x, const Window& window, Pooling pooling) {
  const Attrs attrs = SlideAttrs(window).With({kFilterSize, Each(window, &Slide::size)});
  if (pooling == Pooling::kMax) return Make(Op::kMaxPool, {x}, attrs);
  Value y = Make(Op::kAvgPool, {x}, attrs.With({kCountPad, pooling != Pooling::kMeanOfImage}));
  for (int i = 0; i < 2 && pooling == Pooling::kMeanWithPadding; ++i) {
    if (window[i].overhang || (window[i].may_overhang && !MaySimplify(x)))
      y = Rescale(y, i + 1, window[i], x.dim(i + 1), pooling, window[i].size);
  }
  return y;
}

Value PoolByTaps(Value x, int axis, const Slide& slide, Pooling pooling) {
  const bool is_max = pooling == Pooling::kMax;
  // An average divides first, since the sum may overflow fp16.
  x = is_max ? PlainIntegers(x) : x * (1.0 / slide.size);
  Value padded = PadAxis(x, axis, slide.before, slide.after + slide.overhang, is_max ? Least(x) : 0);
  Value y = Tap(padded, axis, slide, 0);
  for (int64_t tap = 1; tap < Steps(slide.size); ++tap) {
    y = Binary(is_max ? Op::kMax : Op::kAdd, y, Tap(padded, axis, slide, tap));
  }
  return is_max ? y : Rescale(y, axis, slide, x.dim(axis), pooling, slide.size);
}

Value Pool(Value x, const Window& window, Pooling pooling) {
  x = MoveAxis(x, 1, -1);
  if (window.size() == 2 && Each(window, &Slide::dilation) == Ints{1, 1}) {
    return MoveAxis(PoolImage(x, window, pooling), -1, 1);
  }
  for (int axis = 1; const Slide& slide : window) {
    if (slide.dilation > 1) {
      x = PoolByTaps(x, axis, slide, pooling);
    } else {
      const int64_t outer = Product(x.shape(), 0, axis), inner = Product(x.shape(), axis + 1, x.rank() - 1);
      Value y = inner == 1 ? PoolImage(Reshape(x, {outer, 1, x.dim(axis), x.dim(-1)}), {Slide{}, slide}, pooling)
                           : PoolImage(Reshape(x, {outer, x.dim(axis), inner, x.dim(-1)}), {slide, Slide{}}, pooling);
      x = Reshape(y, With(x.shape(), axis, slide.count));
    }
    ++axis;
  }
  return MoveAxis(x, -1, 1);
}

Window PoolWindow(Import& op, Value x) {
  RequireRank(x, 3, kMaxRank);
  return ReadWindow(op, Part(x.shape(), 2), op.List("kernel_shape"));
}

// The flat index of the first tap that holds each maximum.
Value IndicesOfMaxima(Value x, Value maxima, const Window& window, bool column_major) {
  const Ints order = Iota(2, x.rank()), kernel = Each(window, &Slide::size), strides = StridesOf(kernel);
  const Ints perm = Join({0, 1}, column_major ? Ints(order.rbegin(), order.rend()) : order);
  Ints pads(4, 0);
  for (const Slide& slide : window) pads.insert(pads.end(), {slide.before, slide.after + slide.overhang});
  Value places = Transpose(Reshape(Arange(x.graph(), x.count()), Permute(x.shape(), perm)), perm);
  places = Pad(places, pads, kPadConstant, -1);
  x = Pad(x, pads);
  Value found = Full(x.graph(), {DType::kInt32, maxima.shape()}, -1);
  for (int64_t tap = Steps(Product(kernel)); tap-- > 0;) {
    Value value = x, place = places;
    for (int i = 0; i < std::ssize(window); ++i) {
      value = Tap(value, i + 2, window[i], tap / strides[i] % kernel[i]);
      place = Tap(place, i + 2, window[i], tap / strides[i] % kernel[i]);
    }
    found = Select(And(Equal(value, maxima), GreaterEqual(place, 0)), place, found);
  }
  return Cast(found, DType::kInt64);
}

Values MaxPool(Import& op) {
  Value x = op.Wants(1) ? op.Input(0) : Moved(op);
  const bool column_major = op.Flag("storage_order");
  const Window window = PoolWindow(op, x);
  Value y = Pool(x, window, Pooling::kMax);
  return {y, op.Wants(1) ? IndicesOfMaxima(x, y, window, column_major) : Value()};
}

Value MaxUnpool(Import& op) {
  Value x = op.Input(0);
  RequireRank(x, 3, kMaxRank);
  RequireShape(op.RawInput(1), x.shape());
  Shape shape = Part(x.shape(), 0, 2);
  for (const Slide& slide : ReadSlides(op, Sizes(op.List("kernel_shape"), x.rank() - 2, 1, "kernel_shape"))) {
    shape.push_back((x.shape()[shape.size()] - 1) * slide.stride + slide.size - slide.before - slide.after);
  }
  if (op.HasInput(2)) shape = op.ConstantInts(2);
  Verify({x.dtype(), shape});
  Value zeros = Full(op.graph(), {x.dtype(), {Product(shape)}}, 0);
  return Reshape(Make(Op::kScatterNd, {zeros, Reshape(op.Input(1), {x.count(), 1}), Reshape(x, {x.count()})},
                      {{kReduction, int{kReplace}}}),
                 shape);
}

Value Raised(Value x, double p) { return p == 1 ? x : p == 2 ? x * x : p == 0.5 ? Sqrt(x) : Pow(x, p); }

Value ReduceImage(Op reduction, Value x) {
  RequireRank(x, 2, kMaxRank);
  return MoveAxis(Reduce(reduction, MoveAxis(x, 1, -1), Iota(1, x.rank() - 1)), -1, 1);
}

Value LpPool(Import& op) {
  const double p = Size(op.Int("p", 2), 1, "p");
  Value x = Abs(op.Input(0));
  const Window window = PoolWindow(op, x);
  // A plane whose powers would overflow fp16 is scaled down. NaN must not spread over it through the unit.
  Value excess = ReduceImage(Op::kReduceMax, x) * std::exp2(-12 / p);
  Value unit = Select(Greater(excess, 1), Min(excess, 0x1p13), 1);
  Value mean = Pool(Raised(x / unit, p), window, Pooling::kMeanOfWindow);
  return Raised(mean, 1 / p) * (unit * std::pow(Product(Each(window, &Slide::size)), 1 / p));
}

Value GlobalLpPool(Import& op) {
  const double p = Size(op.Int("p", 2), 1, "p");
  // The powers could overflow fp16, so x is first divided by its largest magnitude. Any divisor gives the same result.
  Value x = Abs(op.Input(0)), unit = Clip(ReduceImage(Op::kReduceMax, x), 0x1p-13, 0x1p13);
  return Raised(ReduceImage(Op::kReduceSum, Raised(x / unit, p)), 1 / p) * unit;
}

}  // namespace

Value AveragePool(Import& op, Value x) {
  const Pooling pooling = op.Flag("count_include_pad") ? Pooling::kMeanWithPadding : Pooling::kMeanOfImage;
  return Pool(x, PoolWindow(op, x), pooling);
}

Value GlobalAveragePool(Value x) { return ReduceImage(Op::kReduceMean, x); }

Rows PoolingRows() {
  return {
      {"AveragePool", 7, [](Import& op) { return AveragePool(op, op.Input(0)); }},
      {"GlobalAveragePool", 1, [](Import& op) { return GlobalAveragePool(op.Input(0)); }},
      {"GlobalLpPool", 2, GlobalLpPool},
      {"GlobalMaxPool", 1, [](Import& op) { return ReduceImage(Op::kReduceMax, op.Input(0)); }},
      {"LpPool", 2, LpPool},
      {"MaxPool", 1, MaxPool},
      {"MaxUnpool", 9, MaxUnpool, {2}},
  };
}

}  // namespace hb::onnx
