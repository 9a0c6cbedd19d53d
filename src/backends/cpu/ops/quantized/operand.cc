#include "backends/cpu/ops/quantized/operand.h"

#include <cmath>

#include "ir/ops.h"
#include "ir/reference.h"
#include "ir/rewrite.h"

namespace hb::cpu::quantized {
namespace {

using enum Op;

bool IsByteTensor(Value value) {
  const bool is_byte = value.dtype() == DType::kUInt8 || value.dtype() == DType::kInt8;
  return is_byte && (!value.quant() || *value.quant() == Quant{{1}, {0}});
}

bool IsMove(Value node) { return (node.is(kReshape) || node.is(kTranspose)) && !node.quant(); }

// Whether `zero_point` is one value that is sure to fit `dtype`. It must, because padding is filled with it.
bool FitsType(Value zero_point, DType dtype) {
  if (zero_point.count() != 1) return false;
  if (const auto fixed = ScalarOf(zero_point)) return *fixed >= Lowest(dtype) && *fixed <= Highest(dtype);
  while (IsMove(zero_point)) zero_point = zero_point.input(0);
  return zero_point.is(kCast) && zero_point.input(0).dtype() == dtype && IsByteTensor(zero_point.input(0));
}

std::optional<QGemmOperand> AsCenteredBytes(Value value) {
  QGemmOperand found;
  Value zero_point;
  if (value.is(kSub)) {
    found.nodes.push_back(value);
    zero_point = value.input(1);
    value = value.input(0);
  }
  if (!value.is(kCast) || !IsByteTensor(value.input(0))) return std::nullopt;
  found.nodes.push_back(value);
  found.quantized = value.input(0);
  if (!zero_point) return found;
  if (!FitsType(zero_point, found.quantized.dtype()) || zero_point.rank() > value.rank()) return std::nullopt;
  if (zero_point.is_constant()) {
    found.zero_point = static_cast<int32_t>(*ScalarOf(zero_point));
  } else {
    found.dynamic_zero_point = zero_point;
  }
  return found;
}

struct ByteOperand {
  Value quantized, zero_point;  // `zero_point` is an int32, or null
};

// DynamicQuantizeLinear's levels arrive as floats, clamped to the range of a byte less the zero point. If `levels` has
// that form, this returns the same values as real bytes with their zero point.
std::optional<ByteOperand> DynamicBytes(Value levels) {
  static const Pattern range = Is(kClip, {Any()}), zero = Is(kRound, {range});
  static const Pattern clamped = Is(kMin, {Is(kMax, {Is(kRound, {Any()}), Is(kNeg, {zero})}), Near(255) - zero});
  Match match;
  if (levels.dtype() != DType::kFloat32 || !match.Try(clamped, levels) || match[zero].count() != 1) return std::nullopt;
  const Attrs& bounds = match[range].attrs();
  if (bounds.Real(AttrKey::kMinValue) < 0 || bounds.Real(AttrKey::kMaxValue) > 255) return std::nullopt;
  const Element byte{DType::kUInt8, PerTensor(1, 0)};
  return ByteOperand{Quantize(levels + match[zero], byte), Cast(Cast(match[zero], DType::kUInt8), DType::kInt32)};
}

// Finds the bytes from which an int32 operand was made, and repeats on them any Reshape or Transpose on the way.
std::optional<ByteOperand> BytesBehind(Value value) {
  if (IsMove(value)) {
    std::optional<ByteOperand> bytes = BytesBehind(value.input(0));
    if (bytes) bytes->quantized = Make(value.op(), {bytes->quantized}, value.attrs());
    return bytes;
  }
  if (const auto found = AsCenteredBytes(value))
    return ByteOperand{found->quantized, value.is(kSub) ? value.input(1) : Value()};
  return value.is(kCast) ? DynamicBytes(value.input(0)) : std::nullopt;
}

}  // namespace

bool IsPerTensorQuantized(Value value) {
  const Quant* quant = value.quant().get();
  return quant && !quant->per_axis() && SizeOf(value.dtype()) <= 2 && std::isnormal(quant->scale()) &&
         quant->scale() > 0 && quant->zero_point() >= Lowest(value.dtype()) &&
         quant->zero_point() <= Highest(value.dtype());
}

std::optional<QGemmOperand> QGemmOperandOf(Value layer, int side) {
  const Value operand = layer.input(side);
  if (IsPerTensorQuantized(layer)) {
    if (IsPerTensorQuantized(operand)) return QGemmOperand{operand, operand.quant()->zero_point()};
    const int columns = operand.rank() - (layer.attrs().Int(AttrKey::kTransposeB) ? 2 : 1);
    const bool is_per_column = operand.quant() && operand.quant()->axis == columns && SizeOf(operand.dtype()) == 1;
    return side == 1 && operand.is_constant() && is_per_column ? std::optional(QGemmOperand{operand}) : std::nullopt;
  }
  if (layer.quant() || operand.quant() || layer.dtype() != DType::kInt32) return std::nullopt;
  if (side == 1 && operand.is_constant()) return QGemmOperand{operand};
  std::optional<QGemmOperand> found = AsCenteredBytes(operand);
  const auto is_shared = [](Value node) { return node->uses > 1; };
  return found && std::none_of(found->nodes.begin(), found->nodes.end(), is_shared) ? found : std::nullopt;
}

Value WithCanonicalOperands(Value layer) {
  Values inputs = layer->inputs;
  for (int side = 0; side < 2; ++side) {
    if (QGemmOperandOf(layer, side)) continue;
    const std::optional<ByteOperand> bytes = BytesBehind(inputs[side]);
    if (!bytes) return {};
    inputs[side] = Make(kCast, {bytes->quantized}, {}, Element{DType::kInt32});
    if (bytes->zero_point) inputs[side] = inputs[side] - Reshape(bytes->zero_point, {});
  }
  return inputs == layer->inputs ? Value() : CloneWith(layer, std::move(inputs));
}

int32_t InLhsFormat(LhsFormat lhs_format, DType dtype, int32_t quantized) {
  const bool is_wide = SizeOf(dtype) == 2;
  const int32_t value = quantized + (dtype == DType::kInt8 ? 128 : dtype == DType::kInt16 ? 32768 : 0);
  if (lhs_format == LhsFormat::kSignedBytes) return value - (is_wide ? 257 * 128 : 128);
  return lhs_format == LhsFormat::kWords && is_wide ? value - 32768 : value;
}

backend::WeightKey KeyOf(std::string_view kind, Value constant) {
  const Quant* quant = constant.quant().get();
  backend::WeightKey key(kind);
  key.Add(constant->constant->key()).Add({static_cast<int>(constant.dtype()), quant ? quant->axis : 0});
  if (quant) key.AddArray(std::span(quant->scales)).AddArray(std::span(quant->zero_points));
  return key;
}

Ints LevelsOf(Value filter) {
  Ints levels = ReadInts(filter);
  if (!filter.quant()) return levels;
  const std::vector<int32_t>& zero_points = filter.quant()->zero_points;
  for (auto level = levels.begin(); level != levels.end();) {
    for (int32_t zero_point : zero_points) *level++ -= zero_point;
  }
  return levels;
}

std::vector<int32_t> ColumnSums(const Ints& levels, int64_t columns) {
  std::vector<int32_t> sums(RoundUp(columns, 16));
  for (auto level = levels.begin(); level != levels.end();) {
    for (int64_t j = 0; j < columns; ++j) sums[j] += static_cast<int32_t>(*level++);
  }
  return sums;
}

std::vector<float> ColumnScales(Value filter) {
  std::vector<float> scales = filter.quant() ? filter.quant()->scales : std::vector<float>{1};
  scales.resize(RoundUp(filter.dim(-1), 16), ScaleOf(filter));
  return scales;
}

bool CanReadAsFloats(Value operand) {
  return !operand || operand.dtype() == DType::kFloat32 || (operand.is_constant() && operand.quant());
}

Ref ReadAsFloats(PlanBuilder& builder, Value operand) {
  if (!operand || !operand.quant()) return builder.ReadDense(operand);
  const auto dequantized = builder.weights().Get<std::byte>(KeyOf("real values", operand).digest(), [&] {
    const Call call{kDequantize, {}, {operand.type()}, {DType::kFloat32, operand.shape()}};
    const Blob quantized = operand->constant->Read();
    const void* input = quantized.data();
    auto memory = Allocate(call.output.bytes());
    Evaluate(call, {&input, 1}, memory.get());
    return memory;
  });
  return builder.Keep(dequantized, dequantized.get());
}

}  // namespace hb::cpu::quantized
