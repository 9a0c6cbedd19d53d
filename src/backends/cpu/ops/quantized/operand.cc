#include "backends/cpu/ops/quantized/operand.h"

#include <cmath>

#include "ir/ops.h"
#include "ir/reference.h"
#include "ir/rewrite.h"

namespace hb::cpu::integer {
namespace {

using enum Op;

bool IsByteTensor(Value value) {
  const bool is_byte = value.dtype() == DType::kUInt8 || value.dtype() == DType::kInt8;
  return is_byte && (!value.quant() || *value.quant() == Quant{{1}, {0}});
}

bool IsMove(Value node) { return (node.is(kReshape) || node.is(kTranspose)) && !node.quant(); }

// Padding is filled with the zero point, so the stored type must hold it.
bool FitsType(Value zero_point, DType dtype) {
  if (zero_point.count() != 1) return false;
  if (const auto fixed = ScalarOf(zero_point)) return *fixed >= Lowest(dtype) && *fixed <= Highest(dtype);
  while (IsMove(zero_point)) zero_point = zero_point.input(0);
  return zero_point.is(kCast) && zero_point.input(0).dtype() == dtype && IsByteTensor(zero_point.input(0));
}

std::optional<Factor> AsCentredBytes(Value value) {
  Factor factor;
  Value zero_point;
  if (value.is(kSub)) {
    factor.nodes.push_back(value);
    zero_point = value.input(1);
    value = value.input(0);
  }
  if (!value.is(kCast) || !IsByteTensor(value.input(0))) return std::nullopt;
  factor.nodes.push_back(value);
  factor.stored = value.input(0);
  if (!zero_point) return factor;
  if (!FitsType(zero_point, factor.stored.dtype()) || zero_point.rank() > value.rank()) return std::nullopt;
  if (zero_point.is_constant()) {
    factor.zero_point = static_cast<int32_t>(*ScalarOf(zero_point));
  } else {
    factor.live_zero_point = zero_point;
  }
  return factor;
}

struct Bytes {
  Value stored, zero_point;  // the second is an int32, or null
};

// DynamicQuantizeLinear hands on its steps as floats, clamped to the range of a byte.
std::optional<Bytes> DynamicBytes(Value steps) {
  static const Pattern range = Is(kClip, {Any()}), zero = Is(kRound, {range});
  static const Pattern clamped = Is(kMin, {Is(kMax, {Is(kRound, {Any()}), Is(kNeg, {zero})}), Near(255) - zero});
  Match match;
  if (steps.dtype() != DType::kFloat32 || !match.Try(clamped, steps) || match[zero].count() != 1) return std::nullopt;
  const Attrs& bounds = match[range].attrs();
  if (bounds.Real(Key::kMinValue) < 0 || bounds.Real(Key::kMaxValue) > 255) return std::nullopt;
  const Element byte{DType::kUInt8, PerTensor(1, 0)};
  return Bytes{Quantize(steps + match[zero], byte), Cast(Cast(match[zero], DType::kUInt8), DType::kInt32)};
}

// The bytes behind an int32 operand, with any Reshape or Transpose done on them.
std::optional<Bytes> BytesBehind(Value value) {
  if (IsMove(value)) {
    std::optional<Bytes> bytes = BytesBehind(value.input(0));
    if (bytes) bytes->stored = Make(value.op(), {bytes->stored}, value.attrs());
    return bytes;
  }
  if (const auto factor = AsCentredBytes(value))
    return Bytes{factor->stored, value.is(kSub) ? value.input(1) : Value()};
  return value.is(kCast) ? DynamicBytes(value.input(0)) : std::nullopt;
}

}  // namespace

bool IsQuantised(Value value) {
  const Quant* quant = value.quant().get();
  return quant && !quant->per_axis() && SizeOf(value.dtype()) <= 2 && std::isnormal(quant->scale()) &&
         quant->scale() > 0 && quant->zero_point() >= Lowest(value.dtype()) &&
         quant->zero_point() <= Highest(value.dtype());
}

std::optional<Factor> FactorOf(Value product, int side) {
  const Value operand = product.input(side);
  if (IsQuantised(product)) {
    if (IsQuantised(operand)) return Factor{operand, operand.quant()->zero_point()};
    const int columns = operand.rank() - (product.attrs().Int(Key::kTransposeB) ? 2 : 1);
    const bool is_per_column = operand.quant() && operand.quant()->axis == columns && SizeOf(operand.dtype()) == 1;
    return side == 1 && operand.is_constant() && is_per_column ? std::optional(Factor{operand}) : std::nullopt;
  }
  if (product.quant() || operand.quant() || product.dtype() != DType::kInt32) return std::nullopt;
  if (side == 1 && operand.is_constant()) return Factor{operand};
  std::optional<Factor> factor = AsCentredBytes(operand);
  const auto is_shared = [](Value node) { return node->uses > 1; };
  return factor && std::none_of(factor->nodes.begin(), factor->nodes.end(), is_shared) ? factor : std::nullopt;
}

Value WithPlainFactors(Value product) {
  Values inputs = product->inputs;
  for (int side = 0; side < 2; ++side) {
    if (FactorOf(product, side)) continue;
    const std::optional<Bytes> bytes = BytesBehind(inputs[side]);
    if (!bytes) return {};
    inputs[side] = Make(kCast, {bytes->stored}, {}, Element{DType::kInt32});
    if (bytes->zero_point) inputs[side] = inputs[side] - Reshape(bytes->zero_point, {});
  }
  return inputs == product->inputs ? Value() : Remake(product, std::move(inputs));
}

int32_t InForm(Form form, DType dtype, int32_t stored) {
  const bool is_wide = SizeOf(dtype) == 2;
  const int32_t value = stored + (dtype == DType::kInt8 ? 128 : dtype == DType::kInt16 ? 32768 : 0);
  if (form == Form::kSignedBytes) return value - (is_wide ? 257 * 128 : 128);
  return form == Form::kWords && is_wide ? value - 32768 : value;
}

backend::WeightKey KeyOf(std::string_view form, Value constant) {
  const Quant* quant = constant.quant().get();
  backend::WeightKey key(form);
  key.Add(constant->constant->key()).Add({static_cast<int>(constant.dtype()), quant ? quant->axis : 0});
  if (quant) key.AddArray(std::span(quant->scales)).AddArray(std::span(quant->zero_points));
  return key;
}

Ints StepsOf(Value filter) {
  Ints steps = ReadInts(filter);
  if (!filter.quant()) return steps;
  const std::vector<int32_t>& zero_points = filter.quant()->zero_points;
  for (auto step = steps.begin(); step != steps.end();) {
    for (int32_t zero_point : zero_points) *step++ -= zero_point;
  }
  return steps;
}

std::vector<int32_t> ColumnSums(const Ints& steps, int64_t columns) {
  std::vector<int32_t> sums(RoundUp(columns, 16));
  for (auto step = steps.begin(); step != steps.end();) {
    for (int64_t j = 0; j < columns; ++j) sums[j] += static_cast<int32_t>(*step++);
  }
  return sums;
}

std::vector<float> ColumnScales(Value filter) {
  std::vector<float> scales = filter.quant() ? filter.quant()->scales : std::vector<float>{1};
  scales.resize(RoundUp(filter.dim(-1), 16), ScaleOf(filter));
  return scales;
}

bool HasReals(Value operand) {
  return !operand || operand.dtype() == DType::kFloat32 || (operand.is_constant() && operand.quant());
}

Ref ReadAsReals(Builder& builder, Value operand) {
  if (!operand || !operand.quant()) return builder.ReadDense(operand);
  const auto reals = builder.weights().Get<std::byte>(KeyOf("real values", operand).digest(), [&] {
    const Call call{kDequantize, {}, {operand.type()}, {DType::kFloat32, operand.shape()}};
    const Blob stored = operand->constant->Read();
    const void* input = stored.data();
    auto memory = Allocate(call.output.bytes());
    Evaluate(call, {&input, 1}, memory.get());
    return memory;
  });
  return builder.Keep(reals, reals.get());
}

}  // namespace hb::cpu::integer
