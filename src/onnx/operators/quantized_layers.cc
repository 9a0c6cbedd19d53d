// Operators that take quantized integers. Those with scales are decomposed into Dequantize, operator and Quantize,
// which the passes fold like any other such group.
#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"
#include "onnx/operators/quantization.h"
#include "onnx/operators/windows.h"

namespace hb::onnx {
namespace {

// Dequantizes input `first`, whose scale and zero point are the next two inputs.
Value Real(const Import& op, size_t first, int64_t axis = 0) {
  return DequantizeWith(op.RawInput(first), EncodingAt(op, first + 1, axis), DType::kFloat32);
}

// Quantizes `y` by the scale at input `first` and the zero point after it. Without a zero point, the result has the
// type of input 0.
Value Result(const Import& op, Value y, size_t first) {
  return QuantizeWith(y, EncodingAt(op, first), op.RawInput(op.HasInput(first + 1) ? first + 1 : 0).dtype());
}

// Dequantizes an int32 bias, whose scale is the product of the scales at inputs 1 and 4. Null if there is no bias.
Value DequantizedBias(const Import& op, size_t input) {
  if (!op.HasInput(input)) return {};
  Value bias = op.Input(input), scale = op.Input(1) * op.Input(4);
  return DequantizeWith(BroadcastTo(bias, {scale.count()}), {scale, {}, -1}, DType::kFloat32);
}

template <class Function>
Value InEitherLayout(Import& op, Function function) {
  if (!op.Flag("channels_last")) return function(Real(op, 0));
  return MoveAxis(function(MoveAxis(Real(op, 0), -1, 1)), 1, -1);
}

Value QLinearConv(Import& op) {
  return Result(op, InEitherLayout(op, [&](Value x) { return Convolve(op, x, Real(op, 3), DequantizedBias(op, 8)); }),
                6);
}

Value QLinearMatMul(Import& op) { return Result(op, NumpyMatMul(Real(op, 0, -2), Real(op, 3, -1)), 6); }

Value QGemm(Import& op) {
  const bool transpose_b = op.Flag("transB");
  Value y =
      Project(Real(op, 0), Real(op, 3, transpose_b ? 0 : 1), DequantizedBias(op, 6), op.Flag("transA"), transpose_b);
  if (op.Real("alpha", 1) != 1) y = y * op.Real("alpha");
  return op.HasInput(7) ? Result(op, y, 7) : y;
}

template <Op kOp>
Value QLinearBinary(Import& op) {
  return Result(op, Binary(kOp, Real(op, 0), Real(op, 3)), 6);
}

Value QLinearSigmoid(Import& op) { return Result(op, Sigmoid(Real(op, 0)), 3); }
Value QLinearLeakyRelu(Import& op) { return Result(op, Binary(Op::kPrelu, Real(op, 0), op.Real("alpha", 0.01f)), 3); }
Value QLinearWhere(Import& op) { return Result(op, Select(op.Input(0), Real(op, 1), Real(op, 4)), 7); }
Value QLinearGlobalAveragePool(Import& op) { return Result(op, InEitherLayout(op, GlobalAveragePool), 3); }

Value QLinearAveragePool(Import& op) {
  return Result(op, InEitherLayout(op, [&](Value x) { return AveragePool(op, x); }), 3);
}

Value QLinearSoftmax(Import& op) {
  Value x = Real(op, 0);
  const int axis = NormalizeAxis(op.Int("axis", -1), x.rank());
  const Shape rows = op.Int("opset") < 13 ? Join(Part(x.shape(), 0, axis), {Product(x.shape(), axis)}) : x.shape();
  return Result(op, Reshape(Softmax(Reshape(x, rows), axis), x.shape()), 3);
}

Value QLinearConcat(Import& op) {
  Values parts;
  for (size_t first = 2; first < op.input_count(); first += 3) parts.push_back(Real(op, first));
  Require(!parts.empty(), "it has no inputs");
  return Result(op, Concat(parts, NormalizeAxis(op.Int("axis"), parts[0].rank())), 0);
}

// An operand of ConvInteger or MatMulInteger minus its zero point, which comes two inputs later.
Value CenteredInput(const Import& op, size_t input, int64_t axis) {
  return Centered(op.RawInput(input), {{}, op.Optional(input + 2), axis});
}

Value ConvInteger(Import& op) { return Convolve(op, CenteredInput(op, 0, 1), CenteredInput(op, 1, 0), {}); }
Value MatMulInteger(Import& op) { return NumpyMatMul(CenteredInput(op, 0, -2), CenteredInput(op, 1, -1)); }

// Whether the fused operator is a MatMulInteger of a matrix whose sums are then scaled by column.
bool ScalesColumns(const Import& op, Value scale) {
  return op.RawInput(0).rank() >= 2 && op.RawInput(1).rank() == 2 && scale.rank() <= 1 &&
         scale.dtype() == DType::kFloat32;
}

Value MatMulIntegerToFloat(Import& op) {
  if (Value first = op.Input(2), second = op.Input(3);
      ScalesColumns(op, first) && ScalesColumns(op, second) && std::min(first.count(), second.count()) == 1) {
    Value sums =
        MatMul(Centered(op.RawInput(0), {{}, op.Optional(4), -2}), Centered(op.RawInput(1), {{}, op.Optional(5), -1}));
    return Plus(Cast(sums, DType::kFloat32) * (first * second), op.Optional(6));
  }
  // ONNX Runtime's fusion may hand the two scales over in either order.
  const bool swapped = op.RawInput(2).count() > 1 && op.RawInput(3).count() == 1;
  Value a = DequantizeWith(op.RawInput(0), {op.Input(swapped ? 3 : 2), op.Optional(4), -2});
  Value b = DequantizeWith(op.RawInput(1), {op.Input(swapped ? 2 : 3), op.Optional(5), -1});
  return Plus(NumpyMatMul(a, b), op.Optional(6));
}

Value DynamicQuantizeMatMul(Import& op) {
  const DynamicallyQuantized a = QuantizeDynamically(op.Input(0));
  if (ScalesColumns(op, op.Input(2))) {
    Value sums = MatMul(Cast(a.steps, DType::kInt32), Centered(op.RawInput(1), EncodingAt(op, 2, -1)));
    return Plus(Cast(sums, DType::kFloat32) * (a.scale * op.Input(2)), op.Optional(4));
  }
  return Plus(NumpyMatMul(a.steps * a.scale, DequantizeWith(op.RawInput(1), EncodingAt(op, 2, -1))), op.Optional(4));
}

int64_t BitsOf(Import& op) {
  const int64_t bits = op.Int("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) Refuse("bits must be 2, 4 or 8, not {}", bits);
  return bits;
}

// Unpacks numbers of `bits` bits from bytes along the last axis, the low bits first. Both are held as floats.
Value Unpack(Value bytes, int64_t bits) {
  if (bits == 8) return bytes;
  std::vector<double> shifts;
  for (int64_t shift = 0; shift < 8; shift += bits) shifts.push_back(1.0 / (1 << shift));
  Value high = Floor(Unsqueeze(bytes, -1) * Tensor(bytes.graph(), {bytes.dtype(), {8 / bits}}, shifts));
  Value numbers = high - Floor(high * (1.0 / (1 << bits))) * (1 << bits);
  return Reshape(numbers, With(bytes.shape(), bytes.rank() - 1, bytes.dim(-1) * 8 / bits));
}

void CheckMatMulNBits(Import& op) {
  if (op.Int("weight_prepacked", 0))
    Refuse(RefusalKind::kUnsupportedFeature, "weights that are packed for CUDA are not supported");
  if (op.HasInput(4)) Refuse(RefusalKind::kUnsupportedFeature, "g_idx is not supported");
  BitsOf(op);
}

Value MatMulNBits(Import& op) {
  // Level 4 permits int8 activations. Lower levels permit 16-bit floats, which would gain us nothing.
  const bool rounds_input = op.Int("accuracy_level", 0) == 4;
  Value x = op.Input(0), zeros = op.Optional(3);
  const int64_t bits = BitsOf(op), block = Size(op.Int("block_size"), 8, "block_size"),
                columns = Size(op.Int("N"), 1, "N");
  Require(x.dim(-1) == op.Int("K"), "its input has {} features, not {}", x.dim(-1), op.Int("K"));
  if (op.RawInput(1).count() == 0) {
    return Plus(Full(op.graph(), {x.dtype(), With(x.shape(), x.rank() - 1, columns)}, 0), op.Optional(5));
  }
  const Shape grid{columns, CeilDiv(x.dim(-1), block)};
  if (!zeros) {
    zeros = Full(op.graph(), {x.dtype(), grid}, 1 << (bits - 1));
  } else if (!IsFloat(zeros.dtype())) {
    zeros = Cast(Reshape(zeros, {columns, CeilDiv(grid[1] * bits, 8)}), x.dtype());
    zeros = Slice(Unpack(zeros, bits), 1, 0, grid[1]);
  }
  Values inputs{x, Reshape(op.Input(1), Join(grid, {block * bits / 8})), Reshape(op.Input(2), grid),
                Reshape(zeros, grid)};
  if (op.HasInput(5)) inputs.push_back(op.Input(5));
  return Make(Op::kBlockMatMul, std::move(inputs),
              {{AttrKey::kBits, bits}, {AttrKey::kBlockSize, block}, {AttrKey::kRoundsInput, rounds_input}});
}

// Only the rows that are looked up become floats, so the table stays small.
Value GatherBlockQuantized(Import& op) {
  Value scales = op.Input(2), indices = op.Input(1);
  const int rank = scales.rank(), along = NormalizeAxis(op.Int("gather_axis", 0), rank);
  const int blocked = NormalizeAxis(op.Int("quantize_axis", 1), rank);
  const int64_t block = Size(op.Int("block_size", 128), 1, "block_size"), size = op.RawInput(0).dim(along);
  const int64_t given_bits = BitsOf(op), bits = op.InputInfo(0).bits ? 8 : given_bits;
  Value rows = Reshape(Cast(indices, DType::kInt64), {indices.count()});
  rows = Select(Less(rows, 0), rows + size, rows);
  Value inside = Along(And(GreaterEqual(rows, 0), Less(rows, size)), along, rank);
  rows = Min(Max(rows, 0), size - 1);
  const auto look_up = [&](size_t input, Value places) {
    Value table = DequantizeWith(op.RawInput(input), {Scalar(scales, 1)});
    return Unpack(table.is(Op::kDequantize) ? Dequantize(Gather(table.input(0), places, along), table.dtype())
                                            : Gather(table, places, along),
                  bits);
  };
  Value steps = look_up(0, rows), blocks = along == blocked ? rows / block : rows;
  const auto spread = [&](Value parameter) {
    return along == blocked ? parameter : Gather(parameter, Arange(op.graph(), steps.dim(blocked)) / block, blocked);
  };
  Value centered = steps - (op.InputInfo(0).bits ? 0 : 1 << (bits - 1));
  if (op.HasInput(3))
    centered = steps - spread(Slice(look_up(3, blocks), -1, 0, Gather(scales, blocks, along).dim(-1)));
  Value y = Select(inside, centered * spread(Gather(scales, blocks, along)), 0);
  return Reshape(y, Join(Join(Part(y.shape(), 0, along), indices.shape()), Part(y.shape(), along + 1)));
}

}  // namespace

Rows QuantizedLayerRows() {
  return {
      {"ConvInteger", 10, ConvInteger},
      {"MatMulInteger", 10, MatMulInteger},
      {"QLinearConv", 10, QLinearConv},
      {"QLinearMatMul", 10, QLinearMatMul},
      {"com.microsoft.DynamicQuantizeMatMul", 1, DynamicQuantizeMatMul},
      {"com.microsoft.GatherBlockQuantized", 1, GatherBlockQuantized},
      {"com.microsoft.MatMulInteger16", 1, MatMulInteger},
      {"com.microsoft.MatMulIntegerToFloat", 1, MatMulIntegerToFloat},
      {"com.microsoft.MatMulNBits", 1, MatMulNBits, {}, "no `g_idx`", CheckMatMulNBits},
      {"com.microsoft.QGemm", 1, QGemm},
      {"com.microsoft.QLinearAdd", 1, QLinearBinary<Op::kAdd>},
      {"com.microsoft.QLinearAveragePool", 1, QLinearAveragePool},
      {"com.microsoft.QLinearConcat", 1, QLinearConcat},
      {"com.microsoft.QLinearConv", 1, QLinearConv},
      {"com.microsoft.QLinearGlobalAveragePool", 1, QLinearGlobalAveragePool},
      {"com.microsoft.QLinearLeakyRelu", 1, QLinearLeakyRelu},
      {"com.microsoft.QLinearMul", 1, QLinearBinary<Op::kMul>},
      {"com.microsoft.QLinearSigmoid", 1, QLinearSigmoid},
      {"com.microsoft.QLinearSoftmax", 1, QLinearSoftmax},
      {"com.microsoft.QLinearWhere", 1, QLinearWhere},
  };
}

}  // namespace hb::onnx
