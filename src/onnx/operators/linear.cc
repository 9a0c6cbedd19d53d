// Matmuls, matrix inverses and determinants.
#include <cmath>

#include "onnx/operators/block_weights.h"
#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"

namespace hb::onnx {
namespace {

Value Scaled(Value x, double factor) {
  if (factor == 1) return x;
  return Cast(AsExactFloat(x) * factor, x.dtype());
}

// A matmul may overflow fp16 before a small `alpha` brings it into range, so such a factor is applied to the operands.
// Returns the factor that is still to be applied to the result.
double ScaleOperands(Value& a, Value& b, double alpha) {
  const double size = std::abs(alpha);
  const bool is_quantized = a.is(Op::kDequantize) || b.is(Op::kDequantize);
  if (!IsFloat(a.dtype()) || is_quantized || size >= 1 || size == 0) return alpha;
  if (size < 1.0 / 64) {
    // So small a factor would flush one operand's small values to zero, so the two operands share it.
    a = a * std::sqrt(size);
    b = b * std::copysign(std::sqrt(size), alpha);
  } else {
    // Scaling constant weights costs nothing at run time, but would round fp16 weights a second time.
    Value& cheaper = (b.is_constant() ? b.dtype() != DType::kFloat16 : b.count() < a.count() && MaySimplify(b)) ? b : a;
    cheaper = cheaper * alpha;
  }
  return 1;
}

Value PlainMatMul(Import& op) {
  Value a = op.Input(0), y = TimesBlockWeights(a, op, 1, false);
  return y ? y : NumpyMatMul(a, op.Input(1));
}

Value Gemm(Import& op) {
  Value a = op.Input(0), b = op.Input(1);
  RequireRank(a, 2);
  RequireRank(b, 2);
  const bool transpose_a = op.Flag("transA"), transpose_b = op.Flag("transB");
  const double alpha = ScaleOperands(a, b, op.Real("alpha", 1)), beta = op.Real("beta", 1);
  Value c = op.HasInput(2) && beta != 0 ? Scaled(op.Input(2), beta) : Value();
  Value y = transpose_a || b != op.Input(1) ? Value() : TimesBlockWeights(a, op, 1, transpose_b);
  if (y) {
    y = Plus(Scaled(y, alpha), c);
  } else {
    y = alpha == 1 ? Project(a, b, c, transpose_a, transpose_b)
                   : Plus(Scaled(MatMul(a, b, transpose_a, transpose_b), alpha), c);
  }
  RequireShape(y, {a.dim(transpose_a), b.dim(!transpose_b)});
  return y;
}

Value FusedGemm(Import& op) {
  std::vector<float> parameters;
  for (const char* name : {"activation_alpha", "activation_beta"}) {
    if (op.Has(name)) parameters.push_back(static_cast<float>(op.Real(name)));
  }
  return Activate(Gemm(op), op.Text("activation", ""), parameters);
}

Value FusedMatMul(Import& op) {
  const auto operand = [&](size_t i, const char* batch_flag, const char* flag) {
    Value x = op.Flag(batch_flag) ? MoveAxis(op.Input(i), 0, -2) : op.Input(i);
    return op.Flag(flag) && x.rank() > 1 ? MoveAxis(x, -1, -2) : x;
  };
  Value a = operand(0, "transBatchA", "transA"), b = operand(1, "transBatchB", "transB");
  const double alpha = ScaleOperands(a, b, op.Real("alpha", 1));
  return Scaled(NumpyMatMul(a, b), alpha);
}

Value GemmFastGelu(Import& op) { return TanhGelu(Project(op.Input(0), op.Input(1), op.Optional(2))); }

// Gauss-Jordan elimination with row exchanges, on square matrices with the identity beside them. It gives their
// inverses and their determinants.
Values Eliminate(Value x) {
  RequireRank(x, 2, kMaxRank);
  const Shape batch = Part(x.shape(), 0, x.rank() - 2);
  const int64_t size = Steps(x.dim(-1));
  const DType wide = WorkingType(x);
  Value row = Ramp(x.graph(), size, 1, 3), square = Reshape(Cast(x, wide), {Product(batch), size, size});
  Value work = Concat({square, BroadcastTo(Cast(Equal(row, Arange(x.graph(), size)), wide), square.shape())}, 2);
  Value determinant = Full(x.graph(), {wide, {Product(batch), 1, 1}}, 1);
  Value regular = IntTensor(x.graph(), {}, {1}, DType::kBool);
  for (int64_t i = 0; i < size; ++i) {
    // ArgMax passes over NaN, which must become the pivot to reach the result.
    Value column = Abs(Slice(work, 2, i, i + 1));
    Value candidates = Select(Less(row, i), -1, Select(Make(Op::kIsNan, {column}), kInfinity, column));
    Value best = Make(Op::kArgMax, {candidates}, {{AttrKey::kAxis, 1}, {AttrKey::kKeepDims, true}});
    Value chosen = Reduce(Op::kReduceSum, Select(Equal(row, best), work, 0), {1}), pivot = Slice(chosen, 2, i, i + 1);
    determinant = determinant * Select(Equal(best, i), pivot, -pivot);
    regular = And(regular, NotEqual(pivot, 0));
    chosen = chosen / Select(regular, pivot, 1);
    work = Select(Equal(row, best), Slice(work, 1, i, i + 1), work);
    work = Select(Equal(row, i), chosen, work - Slice(work, 2, i, i + 1) * chosen);
  }
  Value inverse = Select(regular, Slice(work, 2, size, 2 * size), kInfinity);
  return {Cast(Reshape(inverse, x.shape()), x.dtype()), Cast(Reshape(determinant, batch), x.dtype())};
}

}  // namespace

Rows LinearRows() {
  return {
      {"Det", 11, [](Import& op) { return Eliminate(op.Input(0))[1]; }, {}, "unrolled"},
      {"Gemm", 7, Gemm},
      {"MatMul", 1, PlainMatMul},
      {"com.microsoft.FusedGemm", 1, FusedGemm, {}, {}, CheckActivation},
      {"com.microsoft.FusedMatMul", 1, FusedMatMul},
      {"com.microsoft.GemmFastGelu", 1, GemmFastGelu},
      {"com.microsoft.Inverse", 1, [](Import& op) { return Eliminate(op.Input(0))[0]; }, {}, "unrolled"},
      {"com.microsoft.TransposeMatMul", 1, FusedMatMul},
  };
}

}  // namespace hb::onnx
