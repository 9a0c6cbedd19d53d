// The operands of integer steps, as they are stored.
#pragma once

#include "backends/cpu/ops/quantized/sections.h"
#include "backends/cpu/plan/builder.h"

namespace hb::cpu::quantized {

// Whether the value has 8 or 16 bits and one scale.
bool IsPerTensorQuantized(Value value);
// The size of a step; 1 for what is not quantised.
inline float ScaleOf(Value value) { return value.quant() ? value.quant()->scale() : 1; }
inline QuantType QuantTypeOf(Value value) { return {value.dtype(), value.quant() ? value.quant()->zero_point() : 0}; }

// An operand of a product: stored integers, less a zero point.
struct QGemmOperand {
  Value quantized;
  int32_t zero_point = 0;
  Value dynamic_zero_point;  // an int32 that takes its place
  Values nodes;              // between `stored` and the product

  bool is_wide() const { return SizeOf(quantized.dtype()) == 2; }
};

// Of a quantised product, or of an int32 one as MatMulInteger spells it: an 8-bit tensor is cast, and may have a zero
// point of its own type subtracted. The second operand can also be any int32 constant. Null for anything else.
std::optional<QGemmOperand> QGemmOperandOf(Value layer, int side);

// An int32 product with its operands in that spelling, or null if they are so already or cannot be.
Value WithCanonicalOperands(Value layer);

class ZeroPoint {
 public:
  ZeroPoint(PlanBuilder& builder, const QGemmOperand& operand)
      : dynamic_(builder.ReadDense(operand.dynamic_zero_point)), fixed_(operand.zero_point) {}

  int32_t At(const Run& run) const { return dynamic_ ? *run.Get<int32_t>(dynamic_) : fixed_; }

 private:
  Ref dynamic_;
  int32_t fixed_;
};

// What the kernels make of a stored value for `form`. For two planes of bytes, 256 times the high plus the low.
int32_t InLhsFormat(LhsFormat lhs_format, DType dtype, int32_t quantized);

// For what is made from a constant's bytes and quantisation.
backend::WeightKey KeyOf(std::string_view kind, Value constant);

// A constant filter, less its zero points.
Ints LevelsOf(Value filter);
// For each index of the last axis, and padded as the kernels need.
std::vector<int32_t> ColumnSums(const Ints& levels, int64_t columns);
std::vector<float> ColumnScales(Value filter);

// Whether ReadAsFloats takes it: absent, fp32 or constant.
bool CanReadAsFloats(Value operand);
// A bias or the like, as dense floats. Null for an absent one.
Ref ReadAsFloats(PlanBuilder& builder, Value operand);

}  // namespace hb::cpu::quantized
