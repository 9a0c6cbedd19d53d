// The operands of integer steps, as they are stored.
#pragma once

#include "backends/cpu/ops/quantized/sections.h"
#include "backends/cpu/plan/builder.h"

namespace hb::cpu::integer {

// Whether the value has 8 or 16 bits and one scale.
bool IsQuantised(Value value);
// The size of a step; 1 for what is not quantised.
inline float ScaleOf(Value value) { return value.quant() ? value.quant()->scale() : 1; }
inline Coding CodingOf(Value value) { return {value.dtype(), value.quant() ? value.quant()->zero_point() : 0}; }

// An operand of a product: stored integers, less a zero point.
struct Factor {
  Value stored;
  int32_t zero_point = 0;
  Value live_zero_point;  // an int32 that takes its place
  Values nodes;           // between `stored` and the product

  bool is_wide() const { return SizeOf(stored.dtype()) == 2; }
};

// Of a quantised product, or of an int32 one as MatMulInteger spells it: an 8-bit tensor is cast, and may have a zero
// point of its own type subtracted. The second operand can also be any int32 constant. Null for anything else.
std::optional<Factor> FactorOf(Value product, int side);

// An int32 product with its operands in that spelling, or null if they are so already or cannot be.
Value WithPlainFactors(Value product);

class ZeroPoint {
 public:
  ZeroPoint(Builder& builder, const Factor& factor)
      : live_(builder.ReadDense(factor.live_zero_point)), fixed_(factor.zero_point) {}

  int32_t At(const Run& run) const { return live_ ? *run.Get<int32_t>(live_) : fixed_; }

 private:
  Ref live_;
  int32_t fixed_;
};

// What the kernels make of a stored value for `form`. For two planes of bytes, 256 times the high plus the low.
int32_t InForm(Form form, DType dtype, int32_t stored);

// For what is made from a constant's bytes and quantisation.
backend::WeightKey KeyOf(std::string_view form, Value constant);

// A constant filter, less its zero points.
Ints StepsOf(Value filter);
// For each index of the last axis, and padded as the kernels need.
std::vector<int32_t> ColumnSums(const Ints& steps, int64_t columns);
std::vector<float> ColumnScales(Value filter);

// Whether ReadAsReals takes it: absent, fp32 or constant.
bool HasReals(Value operand);
// A bias or the like, as dense floats. Null for an absent one.
Ref ReadAsReals(Builder& builder, Value operand);

}  // namespace hb::cpu::integer
