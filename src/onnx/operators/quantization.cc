#include "onnx/operators/quantization.h"

#include <cmath>

#include "ir/rewrite.h"
#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"

namespace hb::onnx {
namespace {

bool IsPerTensor(const Encoding& encoding) {
  return encoding.scale.count() == 1 && (!encoding.zero_point || encoding.zero_point.count() == 1);
}

// The encoding as a Quant, for a tensor of `shape`. Null unless it is constant, has positive finite scales, and is per
// tensor or per axis.
QuantPtr AsQuant(const Encoding& encoding, const Shape& shape) {
  Value scale = AsConstant(encoding.scale), zero = encoding.zero_point ? AsConstant(encoding.zero_point) : Value();
  if (!scale || (encoding.zero_point && !zero) || Product(shape) == 0) return nullptr;
  auto quant = std::make_shared<Quant>();
  size_t count = 1;
  if (!IsPerTensor(encoding)) {
    if (encoding.block || scale.rank() > 1 || (zero && zero.rank() > 1)) return nullptr;
    quant->axis = NormalizeAxis(encoding.axis, static_cast<int>(shape.size()));
    count = shape[quant->axis];
  }
  const std::vector<double> scales = ReadDoubles(scale);
  const Ints zeros = zero ? ReadInts(zero) : Ints{0};
  for (size_t given : {scales.size(), zeros.size()}) {
    Require(given == 1 || given == count, "{} scales or zero points do not fit an axis of {}", given, count);
  }
  for (size_t i = 0; i < count; ++i) {
    quant->scales.push_back(static_cast<float>(scales[i % scales.size()]));
    quant->zero_points.push_back(static_cast<int32_t>(zeros[i % zeros.size()]));
    if (!(quant->scales.back() > 0) || std::isinf(quant->scales.back())) return nullptr;
  }
  return quant;
}

// A scale or a zero point, shaped to broadcast over a tensor of `shape`.
Value Spread(Value parameter, const Encoding& encoding, const Shape& shape) {
  if (parameter.count() == 1) return Reshape(parameter, {});
  if (!encoding.block && parameter.rank() > 1) return parameter;
  const int rank = static_cast<int>(shape.size()), axis = NormalizeAxis(encoding.axis, rank);
  if (!encoding.block) return Along(Reshape(parameter, {shape[axis]}), axis, rank);
  RequireShape(parameter, With(shape, axis, CeilDiv(shape[axis], encoding.block)));
  return Gather(parameter, Arange(parameter.graph(), shape[axis]) / encoding.block, axis);
}

// If `stored` and `zero_point` come from one DynamicQuantizeLinear, returns their difference, which that operator
// already computed as floats. Null otherwise.
Value DynamicLevels(Value stored, Value zero_point) {
  static const Pattern zero = Is(Op::kRound, {Is(Op::kClip, {Any()})});
  static const Pattern steps =
      Is(Op::kMin, {Is(Op::kMax, {Is(Op::kRound, {Any()}), Is(Op::kNeg, {zero})}), Near(255) - zero});
  static const Pattern whole = Is(Op::kCast, {steps + zero});
  Match match;
  if (stored.dtype() != DType::kUInt8 || !zero_point.is(Op::kCast) || !match.Try(whole, stored)) return {};
  return zero_point.input(0) == match[zero] ? match[steps] : Value();
}

Encoding ReadEncoding(Import& op) {
  Encoding encoding = EncodingAt(op, 1, op.Int("axis", 1));
  encoding.block = Size(op.Int("block_size", 0), 0, "block_size");
  Require(encoding.block || encoding.scale.rank() < 2 || encoding.scale.count() == 1,
          "scales of rank {} need a block_size", encoding.scale.rank());
  return encoding;
}

Value QuantizeLinear(Import& op) {
  op.Ignore("saturate");  // It applies only to 8-bit floats.
  if (op.Int("precision", 0) && TypeNumbered(op.Int("precision")) != DType::kFloat32 &&
      TypeNumbered(op.Int("precision")) != op.RawInput(1).dtype()) {
    Refuse("precision must be float32 or the type of the scale");
  }
  const int64_t named = op.Int("output_dtype", 0);
  const ValueInfo info = op.HasInput(2) ? op.InputInfo(2) : ElementInfo(named ? named : OnnxTypeOf(DType::kUInt8));
  if (!info.dtype || IsFloat(*info.dtype)) Refuse("it can quantise only to integers");
  return QuantizeWith(AsFloat(op.Input(0)), ReadEncoding(op), *info.dtype, info.bits);
}

Value DequantizeLinear(Import& op) {
  const int64_t named = op.Int("output_dtype", 0);
  return DequantizeWith(op.RawInput(0), ReadEncoding(op), named ? std::optional(TypeNumbered(named)) : std::nullopt);
}

Values DynamicQuantizeLinear(Import& op) {
  const DynamicallyQuantized x = QuantizeDynamically(op.Input(0));
  return {Cast(x.steps + x.zero_point, DType::kUInt8), x.scale, Cast(x.zero_point, DType::kUInt8)};
}

}  // namespace

Encoding EncodingAt(const Import& op, size_t first, int64_t axis) {
  return {op.Input(first), op.Optional(first + 1), axis};
}

Value Centered(Value stored, const Encoding& encoding) {
  if (Value steps = DynamicLevels(stored, encoding.zero_point)) return Cast(steps, DType::kInt32);
  Value x = Cast(PlainIntegers(stored), DType::kInt32);
  if (!encoding.zero_point) return x;
  Value centered = x - Spread(Cast(encoding.zero_point, DType::kInt32), encoding, x.shape());
  RequireShape(centered, x.shape());
  return centered;
}

Value DequantizeWith(Value stored, const Encoding& encoding, std::optional<DType> dtype) {
  const DType real = dtype.value_or(encoding.scale.dtype());
  if (IsFloat(stored.dtype()) || !IsFloat(real)) Refuse("it can dequantise only integers to floats");
  if (QuantPtr quant = AsQuant(encoding, stored.shape())) {
    if (stored.quant() && *stored.quant() == *quant) return Dequantize(stored, real);
    if (stored.is_constant() || (stored.is(Op::kInput) && !quant->per_axis() && SizeOf(stored.dtype()) <= 2)) {
      return Dequantize(Reinterpret(stored, {{stored.dtype(), std::move(quant)}, stored.shape()}), real);
    }
  }
  Value scale = Spread(Cast(encoding.scale, DType::kFloat32), encoding, stored.shape());
  return Cast(Cast(Centered(stored, encoding), DType::kFloat32) * scale, real);
}

Value QuantizeWith(Value x, const Encoding& encoding, DType dtype, int bits) {
  const double lowest = !bits ? Lowest(dtype) : IsSigned(dtype) ? -(1 << (bits - 1)) : 0;
  const double highest = bits ? lowest + (1 << bits) - 1 : Highest(dtype);
  if (QuantPtr quant = IsPerTensor(encoding) && SizeOf(dtype) <= 2 ? AsQuant(encoding, x.shape()) : nullptr) {
    if (bits)
      x = Clip(x, (lowest - quant->zero_point()) * quant->scale(), (highest - quant->zero_point()) * quant->scale());
    return Quantize(x, {dtype, std::move(quant)});
  }
  const auto spread = [&](Value parameter) { return Spread(Cast(parameter, DType::kFloat32), encoding, x.shape()); };
  Value steps = Round(Cast(x, DType::kFloat32) / spread(encoding.scale));
  return Cast(Clip(encoding.zero_point ? steps + spread(encoding.zero_point) : steps, lowest, highest), dtype);
}

DynamicallyQuantized QuantizeDynamically(Value x) {
  const Ints axes = Iota(0, x.rank());
  Value low = Min(Reduce(Op::kReduceMin, x, axes, false), 0), high = Max(Reduce(Op::kReduceMax, x, axes, false), 0);
  Value scale = Select(Equal(high, low), 1, (high - low) / 255);
  Value zero_point = Round(Clip(-low / scale, 0, 255));
  return {Min(Max(Round(x / scale), -zero_point), 255 - zero_point), scale, zero_point};
}

Rows QuantizationRows() {
  return {
      {"DequantizeLinear", 10, DequantizeLinear},
      {"DynamicQuantizeLinear", 11, DynamicQuantizeLinear},
      {"QuantizeLinear", 10, QuantizeLinear},
      {"com.microsoft.DequantizeLinear", 1, DequantizeLinear},
      {"com.microsoft.QuantizeLinear", 1, QuantizeLinear},
  };
}

}  // namespace hb::onnx
