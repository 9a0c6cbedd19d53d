// Matrix products.
#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"

namespace hb::onnx {
namespace {

Value Scaled(Value x, double factor) {
  if (factor == 1) return x;
  return Cast(AsFloat(x) * factor, x.dtype());
}

Value Gemm(Import& op) {
  Value a = op.Input(0), b = op.Input(1);
  RequireRank(a, 2);
  RequireRank(b, 2);
  const bool transpose_a = op.Flag("transA"), transpose_b = op.Flag("transB");
  const double alpha = op.Real("alpha", 1), beta = op.Real("beta", 1);
  Value c = op.HasInput(2) && beta != 0 ? Scaled(op.Input(2), beta) : Value();
  Value y = alpha == 1 ? Project(a, b, c, transpose_a, transpose_b)
                       : Plus(Scaled(MatMul(a, b, transpose_a, transpose_b), alpha), c);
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
  return Scaled(MatrixProduct(a, b), op.Real("alpha", 1));
}

Value GemmFastGelu(Import& op) { return TanhGelu(Project(op.Input(0), op.Input(1), op.Optional(2))); }

}  // namespace

Rows LinearRows() {
  return {
      {"Gemm", 7, Gemm},
      {"MatMul", 1, [](Import& op) { return MatrixProduct(op.Input(0), op.Input(1)); }},
      {"com.microsoft.FusedGemm", 1, FusedGemm},
      {"com.microsoft.FusedMatMul", 1, FusedMatMul},
      {"com.microsoft.GemmFastGelu", 1, GemmFastGelu},
      {"com.microsoft.TransposeMatMul", 1, FusedMatMul},
  };
}

}  // namespace hb::onnx
