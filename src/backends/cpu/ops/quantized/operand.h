// Finds and reads the operands of quantized steps. A "level" is a quantized value less its zero point.
#pragma once

#include "backends/cpu/ops/quantized/sections.h"
#include "backends/cpu/plan/builder.h"

namespace hb::cpu::quantized {

// Whether `value` is quantized in the way that the kernels take: 8 or 16 bits, one positive normal scale, and a zero
// point within its type.
bool IsPerTensorQuantized(Value value);
// The scale of a quantized value, or 1 for any other.
inline float ScaleOf(Value value) { return value.quant() ? value.quant()->scale() : 1; }
inline QuantType QuantTypeOf(Value value) { return {value.dtype(), value.quant() ? value.quant()->zero_point() : 0}; }

// An operand of an integer GEMM. Its levels are the integers in `quantized`, less a zero point.
struct QGemmOperand {
  Value quantized;
  int32_t zero_point = 0;
  Value dynamic_zero_point;  // if not null, an int32 that replaces `zero_point` at run time
  Values nodes;              // the nodes between `quantized` and the layer, which the step absorbs

  bool is_wide() const { return SizeOf(quantized.dtype()) == 2; }
};

// Returns input `side` of a MatMul or a Conv, or null if an integer GEMM cannot take it. The layer is either quantized,
// or in int32 as MatMulInteger is imported. An int32 operand must be canonical: an 8-bit tensor that is cast, and may
// have a zero point of its own type subtracted. The right operand may also be any int32 constant.
std::optional<QGemmOperand> QGemmOperandOf(Value layer, int side);

// Rebuilds an int32 layer with canonical operands. Returns null if they are so already, or cannot be made so.
Value WithCanonicalOperands(Value layer);

// An operand's zero point for a step to read, whether it is a constant or is computed during the run.
class ZeroPoint {
 public:
  ZeroPoint(PlanBuilder& builder, const QGemmOperand& operand)
      : dynamic_(builder.ReadDense(operand.dynamic_zero_point)), fixed_(operand.zero_point) {}

  int32_t At(const Run& run) const { return dynamic_ ? *run.Get<int32_t>(dynamic_) : fixed_; }

 private:
  Ref dynamic_;
  int32_t fixed_;
};

// The number that a quantized value becomes in `lhs_format`. Where it is split into two bytes, this is 256 times the
// high one plus the low one.
int32_t InLhsFormat(LhsFormat lhs_format, DType dtype, int32_t quantized);

// Starts a weight key for something that depends on both the bytes and the quantization of `constant`.
backend::WeightKey KeyOf(std::string_view kind, Value constant);

// The levels of a constant filter whose zero points are per tensor or along its last axis.
Ints LevelsOf(Value filter);
// The sum of the levels and the scale for each output channel, padded to a multiple of 16 for the kernels' loads.
std::vector<int32_t> ColumnSums(const Ints& levels, int64_t columns);
std::vector<float> ColumnScales(Value filter);

// Whether ReadAsFloats can take `operand`: it is absent, fp32, or a quantized constant.
bool CanReadAsFloats(Value operand);
// Reads a bias or a norm's weights as dense floats. A constant is dequantized once. Returns null for an absent operand.
Ref ReadAsFloats(PlanBuilder& builder, Value operand);

}  // namespace hb::cpu::quantized
