// Looking rows up in a large table, such as a model's word embeddings. The NPU fetches just the wanted rows from a
// table of bytes. For wider elements its compiler charges for the whole table, and it streams many such tables through
// on-chip memory in each run. So a table is stored as two, of high and of low bytes, which are added after the lookup.
#include <fmt/format.h>

#include <cmath>

#include "ir/ops.h"
#include "passes/htp/optimize/optimize.h"

namespace hb {
namespace {

using enum Op;

bool LooksUpRows(Value gather) {
  constexpr int64_t kLargeTable = 1 << 20;
  Value table = gather.input(0);
  return table.is_constant() && table.rank() == 2 && table.count() >= kLargeTable &&
         gather.attrs().Int(AttrKey::kAxis) == 0 && gather.type().element() == table.type().element();
}

// The table of one byte, at `shift`, of the 16-bit word that `encode` makes of each element and its row's number.
template <class Number>
Value TableOfBytes(Value table, int shift, const QuantPtr& quant, auto encode) {
  const int64_t rows = table.dim(0), columns = table.dim(1);
  const TensorType type({DType::kUInt8, quant}, table.shape());
  const auto generate = [=](const std::vector<Blob>& sources) {
    const std::shared_ptr<std::byte> bytes = Allocate(rows * columns);
    const Number* numbers = sources[0].as<Number>().data();
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = row * columns; i < (row + 1) * columns; ++i) {
        bytes.get()[i] = static_cast<std::byte>(encode(numbers[i], row) >> shift);
      }
    }
    return Blob{bytes, static_cast<size_t>(rows * columns)};
  };
  const std::string recipe =
      fmt::format("byte {} of {} {} {}", shift, NameOf(table.dtype()), columns, table->constant->key().Hex());
  return table.graph().Const(type, Constant::Lazy(Hash(recipe), type.bytes(), generate, {table->constant}));
}

// A level is 256 times its high byte plus its low byte, so nothing is rounded.
Value LookUpLevels(Value table, Value indices) {
  const int32_t flip = IsSigned(table.dtype()) ? 0x8000 : 0, zero = table.quant()->zero_point() + flip;
  const float step = table.quant()->scale();
  const auto part = [&](int shift) {
    const int32_t own_zero = (zero >> shift) & 0xFF;
    Value bytes = TableOfBytes<uint16_t>(table, shift, PerTensor(std::ldexp(step, shift), own_zero),
                                         [flip](uint16_t level, int64_t) { return level ^ flip; });
    return Requantize(Gather(bytes, indices, 0), {DType::kUInt16, PerTensor(step, own_zero << shift)});
  };
  return Requantize(Make(kAdd, {part(8), part(0)}, {}, Element{DType::kUInt16, PerTensor(step, zero)}), table.type());
}

// For each row, a power of two that its largest magnitude is less than 1.98 times of. Empty if 16-bit multiples of
// these would be less precise than fp16 is, because some column is mostly much smaller than the others.
std::vector<double> RowUnits(Value table) {
  constexpr float kLeastShare = 1.0F / 32;
  const Blob bytes = table->constant->Read();
  const int64_t rows = table.dim(0), columns = table.dim(1);
  std::vector<double> units;
  std::vector<float> shares(columns);
  for (int64_t row = 0; row < rows; ++row) {
    const std::span<const float> numbers = bytes.as<float>().subspan(row * columns, columns);
    float peak = 0x1p-14F;
    for (const float number : numbers) peak = std::max(peak, std::abs(number));
    if (peak > 0x1p15F) return {};
    units.push_back(std::max(std::exp2(std::ceil(std::log2(peak / 1.98))), 0x1p-14));
    for (int64_t i = 0; i < columns; ++i) shares[i] += std::abs(numbers[i]) / peak;
  }
  // A NaN fails this test too.
  const auto is_precise = [&](float share) { return share == 0 || share >= kLeastShare * static_cast<float>(rows); };
  return std::ranges::all_of(shares, is_precise) ? units : std::vector<double>();
}

// Each float is rounded to a whole number of steps, 2^-14 of its row's unit. Both bytes count from 128.
Value LookUpFloats(Value table, Value indices) {
  Value reals = Cast(table, DType::kFloat32);
  const auto units = std::make_shared<const std::vector<double>>(RowUnits(reals));
  if (units->empty()) return {};
  const auto part = [&](int shift) {
    Value bytes = TableOfBytes<float>(
        reals, shift, PerTensor(std::ldexp(0x1p-14F, shift), 128),
        [units](float x, int64_t row) { return static_cast<int32_t>(x * (0x1p14 / (*units)[row]) + (0x8080 + 0.5)); });
    return Dequantize(Gather(bytes, indices, 0), table.dtype());
  };
  return (part(8) + part(0)) * Gather(Tensor(table.graph(), {table.dtype(), {table.dim(0), 1}}, *units), indices, 0);
}

Value LookUpByBytes(Value gather, TokenGrid preferred) {
  Value table = gather.input(0), indices = gather.input(1);
  const bool is_float = table.dtype() == DType::kFloat32 || table.dtype() == DType::kFloat16;
  if (!LooksUpRows(gather) || !IsFloatOrPerTensor(table) || !(is_float || SizeOf(table.dtype()) == 2)) return {};
  // The threads share the lookups by the grid's strips.
  const Shape grid = GridFor(indices.count(), gather, preferred);
  indices = Reshape(indices, Product(grid) == indices.count() ? Join({1}, grid) : Shape{1, indices.count()});
  Value rows = is_float ? LookUpFloats(table, indices) : LookUpLevels(table, indices);
  return rows ? Reshape(rows, gather.shape()) : Value();
}

// A table of floats that stays whole is read faster when the indices form a column.
Value LookUpByColumn(Value gather) {
  Value indices = gather.input(1);
  const Shape column{indices.count(), 1};
  if (!LooksUpRows(gather) || gather.quant() || indices.shape() == column || indices.count() == 1 ||
      (indices.is(kInput) && indices.dtype() == DType::kInt32)) {
    return {};
  }
  return Reshape(CloneWith(gather, {gather.input(0), Reshape(indices, column)}), gather.shape());
}

}  // namespace

Rewrites EaseLookups(TokenGrid preferred) {
  return {{"lookup_by_bytes", {kGather}, [preferred](Value gather) { return LookUpByBytes(gather, preferred); }},
          {"lookup_by_column", {kGather}, LookUpByColumn}};
}

}  // namespace hb
