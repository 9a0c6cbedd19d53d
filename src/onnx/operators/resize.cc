// Resize and Upsample. The source coordinate of each output pixel is computed while importing, in float32 as ONNX
// Runtime does it, so that ties round the same way.
#include <cmath>

#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"

namespace hb::onnx {
namespace {

enum Mode : int { kNearest, kLinear, kCubic };
enum Mapping : int { kByCenters, kSymmetric, kPytorch, kByCorners, kAsymmetric, kTfNearest, kCrop };
enum Rounding : int { kHalfDown, kHalfUp, kDown, kUp };

struct Method {
  Mode mode;
  Mapping mapping = kAsymmetric;
  std::optional<Rounding> rounding;  // none before opset 11: down when enlarging, else up
  bool antialias = false, exclude_outside = false;
  double cubic = -0.75, outside = 0;
};

struct ResizedAxis {
  int64_t from, to;
  float scale = 1, crop_begin = 0, crop_end = 1;
  bool rounds_size = false;  // a scale is given that is not a whole number

  bool changes() const { return from != to || scale != 1 || crop_begin != 0 || crop_end != 1; }
};

// The coordinate in the input that output `index` samples.
float SourceOf(int64_t index, const ResizedAxis& axis, Mapping mapping) {
  const float i = index, from = axis.from, to = axis.to, centered = (i + 0.5f) / axis.scale - 0.5f;
  switch (mapping) {
    case kByCenters:
      return centered;
    case kSymmetric:
      return centered + from / 2 * (1 - to / (axis.scale * from));
    case kPytorch:
      return to > 1 ? centered : 0;
    case kByCorners:
      return to > 1 ? i * (from - 1) / (to - 1) : 0;
    case kAsymmetric:
      return i / axis.scale;
    case kTfNearest:
      return (i + 0.5f) / axis.scale;
    default:
      if (to == 1) return (axis.crop_begin + axis.crop_end) / 2 * (from - 1);
      return axis.crop_begin * (from - 1) + i * (axis.crop_end - axis.crop_begin) * (from - 1) / (to - 1);
  }
}

double Inside(double place, const ResizedAxis& axis) { return std::clamp<double>(place, 0, axis.from - 1); }

Value PickNearest(Value x, int along, const ResizedAxis& axis, const Method& method) {
  const Rounding rounding = method.rounding.value_or(axis.scale < 1 ? kUp : kDown);
  Ints sources(axis.to);
  for (int64_t i = 0; i < axis.to; ++i) {
    const double place = Inside(SourceOf(i, axis, method.mapping), axis);
    const double rounded[] = {std::ceil(place - 0.5), std::floor(place + 0.5), std::floor(place), std::ceil(place)};
    sources[i] = static_cast<int64_t>(rounded[rounding]);
  }
  return Gather(x, sources, along);
}

double Weight(double distance, const Method& method) {
  const double d = std::abs(distance), a = method.cubic;
  if (method.mode == kLinear) return std::max(1 - d, 0.0);
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

Value Interpolate(Value x, int along, const ResizedAxis& axis, const Method& method) {
  const double squeeze = method.antialias ? std::min(axis.scale, 1.0f) : 1;
  const double radius = std::min<double>(std::ceil((method.mode == kLinear ? 1 : 2) / squeeze), INT32_MAX);
  const int64_t reach = static_cast<int64_t>(radius), taps = Steps(2 * reach);
  std::vector<Ints> sources(taps, Ints(axis.to));
  std::vector<std::vector<double>> weights(taps, std::vector<double>(axis.to));
  for (int64_t i = 0; i < axis.to; ++i) {
    const double place = std::clamp<double>(SourceOf(i, axis, method.mapping), -1, axis.from);
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double source = std::floor(place) + tap + 1 - reach;
      sources[tap][i] = static_cast<int64_t>(Inside(source, axis));
      if (method.exclude_outside && sources[tap][i] != source) continue;
      total += weights[tap][i] = Weight((source - place) * squeeze, method);
    }
    for (std::vector<double>& tap : weights) tap[i] /= total != 0 ? total : 1;
  }
  Value sum;
  for (int64_t tap = 0; tap < taps; ++tap) {
    Value weight = Along(Tensor(x.graph(), {x.dtype(), {axis.to}}, weights[tap]), along, x.rank());
    sum = Plus(sum, Gather(x, sources[tap], along) * weight);
  }
  return sum;
}

Value FillOutside(Value y, int along, const ResizedAxis& axis, const Method& method) {
  Ints inside(axis.to);
  for (int64_t i = 0; i < axis.to; ++i) inside[i] = Inside(SourceOf(i, axis, kCrop), axis) == SourceOf(i, axis, kCrop);
  return Select(Along(IntTensor(y.graph(), {axis.to}, inside, DType::kBool), along, y.rank()), y, method.outside);
}

// Resizes with kResizeBilinear if that samples the same coordinates, and returns null otherwise. The primitive derives
// its scales from the sizes, which may differ from the scales that the node gives.
Value ByPrimitive(Value x, const std::vector<ResizedAxis>& axes, const Method& method) {
  if (method.mode != kLinear || method.mapping == kCrop || x.rank() != 4 || axes[0].changes() || axes[3].changes())
    return {};
  if ((axes[1].rounds_size || axes[2].rounds_size) && !MaySimplify(x)) return {};
  for (Mapping candidate : {kByCenters, kByCorners, kAsymmetric}) {
    const auto agrees = [&](const ResizedAxis& axis) {
      const ResizedAxis derived{axis.from, axis.to, static_cast<float>(axis.to) / axis.from};
      for (int64_t i = 0; i < axis.to && axis.changes(); ++i) {
        const double error =
            Inside(SourceOf(i, axis, method.mapping), axis) - Inside(SourceOf(i, derived, candidate), axis);
        if (std::abs(error) > 4e-7 * axis.from) return false;
      }
      return !method.antialias || axis.scale >= 1;
    };
    if (!agrees(axes[1]) || !agrees(axes[2])) continue;
    return Make(Op::kResizeBilinear, {x},
                {{AttrKey::kShape, Shape{x.dim(0), axes[1].to, axes[2].to, x.dim(3)}},
                 {AttrKey::kAlignCorners, candidate == kByCorners},
                 {AttrKey::kHalfPixel, candidate == kByCenters}});
  }
  return {};
}

Value Resample(Value x, const std::vector<ResizedAxis>& axes, const Method& method) {
  if (x.rank() == 4 && !axes[1].changes() && axes[3].changes()) {
    Value y = Resample(Transpose(x, kToChannelsLast), {axes[0], axes[2], axes[3], axes[1]}, method);
    return Transpose(y, kToChannelsFirst);
  }
  if (Value y = ByPrimitive(x, axes, method)) return y;
  for (int i = x.rank(); i-- > 0;) {
    if (axes[i].changes()) x = (method.mode == kNearest ? PickNearest : Interpolate)(x, i, axes[i], method);
  }
  for (int i = 0; i < x.rank() && method.mapping == kCrop; ++i) {
    if (axes[i].changes()) x = FillOutside(x, i, axes[i], method);
  }
  return x;
}

Value ResizeAxes(Import& op, const std::vector<ResizedAxis>& axes, const Method& method) {
  TensorType type(op.RawInput(0).dtype(), {});
  for (const ResizedAxis& axis : axes) type.shape.push_back(axis.to);
  Verify(type);
  if (type.count() == 0) return Full(op.graph(), type, 0);
  Require(op.RawInput(0).count() > 0, "an empty tensor cannot grow");
  if (method.mode == kNearest) return Resample(method.mapping == kCrop ? op.Input(0) : Moved(op), axes, method);
  Value y = Resample(AsFloat(op.Input(0)), axes, method);
  return IsFloat(type.dtype) ? y : Cast(Clip(Round(y), Lowest(type.dtype), Highest(type.dtype)), type.dtype);
}

std::vector<ResizedAxis> Unchanged(Value x) {
  std::vector<ResizedAxis> axes;
  for (int64_t dim : x.shape()) axes.push_back({dim, dim});
  return axes;
}

void ApplyScales(std::vector<ResizedAxis>& axes, const Ints& which, const std::vector<double>& scales) {
  Require(scales.size() == which.size(), "{} scales do not fit {} axes", scales.size(), which.size());
  for (size_t i = 0; i < which.size(); ++i) {
    ResizedAxis& axis = axes[which[i]];
    axis.scale = static_cast<float>(scales[i]);
    Require(axis.scale > 0 && scales[i] * axis.from < INT32_MAX, "a scale cannot be {}", scales[i]);
    axis.rounds_size = axis.scale != std::floor(axis.scale);
    axis.to = static_cast<int64_t>(axis.scale * static_cast<float>(axis.from));
  }
}

// `policy` is 0 to stretch, 1 to fit inside the sizes and 2 to cover them.
void ApplySizes(std::vector<ResizedAxis>& axes, const Ints& which, const Ints& sizes, int policy) {
  float common = policy == 1 ? INFINITY : 0;
  for (size_t i = 0; i < which.size(); ++i) {
    ResizedAxis& axis = axes[which[i]];
    axis.to = sizes[i];
    axis.scale = axis.from ? static_cast<float>(axis.to) / axis.from : 1;
    common = policy == 1 ? std::min(common, axis.scale) : std::max(common, axis.scale);
  }
  for (size_t i = 0; i < which.size() && policy != 0; ++i) {
    axes[which[i]].scale = common;
    axes[which[i]].to = std::llround(common * axes[which[i]].from);
  }
}

void CheckResize(Import& op) {
  if (op.InputInfo(0).dtype == DType::kFloat64 && op.Text("mode", "nearest") != "nearest") {
    Refuse(RefusalKind::kUnsupportedFeature, "interpolating float64 is not supported");
  }
}

Value Upsample(Import& op) {
  std::vector<ResizedAxis> axes = Unchanged(op.RawInput(0));
  const std::vector<float> given = op.Reals("scales");
  ApplyScales(axes, Iota(0, std::ssize(axes)),
              op.HasInput(1) ? op.ConstantReals(1) : std::vector<double>(given.begin(), given.end()));
  return ResizeAxes(op, axes, {op.Choice("mode", {"nearest", "linear", "bilinear"}) ? kLinear : kNearest});
}

Value Resize(Import& op) {
  const Method method{
      static_cast<Mode>(op.Choice("mode", {"nearest", "linear", "cubic"})),
      static_cast<Mapping>(op.Choice("coordinate_transformation_mode",
                                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
      static_cast<Rounding>(op.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      op.Flag("antialias"),
      op.Flag("exclude_outside"),
      op.Real("cubic_coeff_a", -0.75),
      op.Real("extrapolation_value", 0)};
  const int policy = op.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const int rank = op.RawInput(0).rank();
  const Ints which = DistinctAxes(op.List("axes", Iota(0, rank)), rank);
  std::vector<ResizedAxis> axes = Unchanged(op.RawInput(0));
  if (op.HasInput(3) && op.RawInput(3).count() > 0) {
    ApplySizes(axes, which, Sizes(op.ConstantInts(3), which.size(), 0, "sizes"), policy);
  } else {
    ApplyScales(axes, which, op.ConstantReals(2));
  }
  if (method.mapping == kCrop) {
    const std::vector<double> roi = op.ConstantReals(1);
    Require(roi.size() == 2 * which.size(), "roi needs {} values, not {}", 2 * which.size(), roi.size());
    for (double bound : roi) Require(std::abs(bound) < INT32_MAX, "roi cannot hold {}", bound);
    for (size_t i = 0; i < which.size(); ++i) {
      axes[which[i]].crop_begin = static_cast<float>(roi[i]);
      axes[which[i]].crop_end = static_cast<float>(roi[which.size() + i]);
    }
  }
  return ResizeAxes(op, axes, method);
}

}  // namespace

Rows ResizeRows() {
  constexpr std::string_view kLimits = "float64 only by `nearest`";
  return {
      {"Resize", 10, Upsample, {1}, kLimits, CheckResize},
      {"Resize", 11, Resize, {1, 2, 3}, kLimits, CheckResize},
      {"Upsample", 7, Upsample, {1}, kLimits, CheckResize},
  };
}

}  // namespace hb::onnx
