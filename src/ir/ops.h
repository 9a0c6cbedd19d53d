// The functions that build graphs. Each adds its nodes to the graph of its operands, checks those operands, skips an
// operation that changes nothing, and folds constants.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace hb {

// Makes a node and infers its type. `declared` sets the result's element type, which conversions and operators with a
// quantized result need. A result that is empty or depends only on constants becomes a constant, except that a
// Dequantize stays a node, so that passes can still see the quantization.
Value Make(Op op, Values inputs, Attrs attrs = {}, const std::optional<Element>& declared = {});
// As Make, for a node that comes from a file or from a QNN client. Throws unless its result can have `type`.
Value MakeChecked(Op op, Values inputs, Attrs attrs, const TensorType& type);
// Applies the node's operator to other inputs. An element type that was declared is kept, and any other is inferred.
Value CloneWith(Value node, Values inputs);
Value CloneWith(Value node, Values inputs, Attrs attrs);
// The node as a constant, or null if its inputs are not all constants. Dequantize folds too.
Value Fold(Value node);

// Whether a node on `x` may take a simpler form, or be left out, because of the sizes that it has. See FixedForm.
inline bool MaySimplify(Value x) { return x.is_constant() || !x.graph().fixed_form; }

// These make constants. `values` are the elements as the tensor holds them, so for a quantized type they are levels.
Value Tensor(Graph& graph, TensorType type, const std::vector<double>& values);
Value IntTensor(Graph& graph, const Shape& shape, const Ints& values, DType dtype = DType::kInt32);
Value Full(Graph& graph, const TensorType& type, double value);
// A constant of rank 0, with the dtype of `like`.
Value Scalar(Value like, double value);
// The int32 constant 0, 1, ..., count - 1.
Value Arange(Graph& graph, int64_t count);
// The same bytes under another type of the same size. Only for constants and graph inputs.
Value Reinterpret(Value value, const TensorType& type);
// The elements of a constant. Quantized ones are returned as levels.
std::vector<double> ReadDoubles(Value constant);
Ints ReadInts(Value constant);
// The dequantized value of a constant with one element, or of a Dequantize of such a constant. Null for anything else.
std::optional<double> ScalarOf(Value value);

// In the functions below, a negative axis counts from the end.
Value Reshape(Value x, Shape shape);
Value Unsqueeze(Value x, int axis);
Value Transpose(Value x, Ints perm);
// Takes axis `from` out and puts it in at `to`.
Value MoveAxis(Value x, int from, int to);
// `ranges` holds begin, end and step for each axis. A negative begin or end does not count from the end of the axis.
Value Slice(Value x, Ints ranges);
Value Slice(Value x, int axis, int64_t begin, int64_t end, int64_t step = 1);
Value Concat(Values parts, int axis);
Value Tile(Value x, Ints multiples);
Value BroadcastTo(Value x, const Shape& shape);
// `pads` holds before and after for each axis. Negative amounts crop.
Value Pad(Value x, const Ints& pads, PadScheme scheme = kPadConstant, double value = 0);
Value PadAxis(Value x, int axis, int64_t before, int64_t after, double value = 0);
Value Gather(Value x, Value indices, int axis);
Value Gather(Value x, const Ints& indices, int axis);
// `op` is one of the reductions, such as kReduceSum. With no axes, the result is `x`.
Value Reduce(Op op, Value x, Ints axes, bool keep_dims = true);
Value Softmax(Value x, int axis);
Value MatMul(Value a, Value b, bool transpose_a = false, bool transpose_b = false);
Value Cast(Value x, DType dtype);
Value Quantize(Value x, Element element);
Value Dequantize(Value x, DType dtype = DType::kFloat32);
// Converts from one quantization to another.
Value Requantize(Value x, Element element);
// Infinite bounds are allowed.
Value Clip(Value x, double low, double high);

// One side of a binary operator: a value, or a number that takes the other side's type.
struct Operand {
  Value value;
  double number = 0;
  Operand(Value v) : value(v) {}
  Operand(double n) : number(n) {}
};
Value Binary(Op op, Operand a, Operand b);
Value Select(Value condition, Operand a, Operand b);

inline Value operator+(Operand a, Operand b) { return Binary(Op::kAdd, a, b); }
inline Value operator-(Operand a, Operand b) { return Binary(Op::kSub, a, b); }
inline Value operator*(Operand a, Operand b) { return Binary(Op::kMul, a, b); }
inline Value operator/(Operand a, Operand b) { return Binary(Op::kDiv, a, b); }
inline Value operator-(Value x) { return Make(Op::kNeg, {x}); }
inline Value Min(Operand a, Operand b) { return Binary(Op::kMin, a, b); }
inline Value Max(Operand a, Operand b) { return Binary(Op::kMax, a, b); }
inline Value Pow(Operand a, Operand b) { return Binary(Op::kPow, a, b); }
inline Value Equal(Operand a, Operand b) { return Binary(Op::kEqual, a, b); }
inline Value NotEqual(Operand a, Operand b) { return Binary(Op::kNotEqual, a, b); }
inline Value Less(Operand a, Operand b) { return Binary(Op::kLess, a, b); }
inline Value LessEqual(Operand a, Operand b) { return Binary(Op::kLessEqual, a, b); }
inline Value Greater(Operand a, Operand b) { return Binary(Op::kGreater, a, b); }
inline Value GreaterEqual(Operand a, Operand b) { return Binary(Op::kGreaterEqual, a, b); }
inline Value And(Value a, Value b) { return Make(Op::kAnd, {a, b}); }
inline Value Or(Value a, Value b) { return Make(Op::kOr, {a, b}); }
inline Value Not(Value x) { return Make(Op::kNot, {x}); }
inline Value Abs(Value x) { return Make(Op::kAbs, {x}); }
inline Value Sign(Value x) { return Make(Op::kSign, {x}); }
inline Value Floor(Value x) { return Make(Op::kFloor, {x}); }
inline Value Ceil(Value x) { return Make(Op::kCeil, {x}); }
inline Value Round(Value x) { return Make(Op::kRound, {x}); }
inline Value Exp(Value x) { return Make(Op::kExp, {x}); }
inline Value Log(Value x) { return Make(Op::kLog, {x}); }
inline Value Sqrt(Value x) { return Make(Op::kSqrt, {x}); }
inline Value Erf(Value x) { return Make(Op::kErf, {x}); }
inline Value Relu(Value x) { return Make(Op::kRelu, {x}); }
inline Value Sigmoid(Value x) { return Make(Op::kSigmoid, {x}); }
inline Value Tanh(Value x) { return Make(Op::kTanh, {x}); }
inline Value Gelu(Value x) { return Make(Op::kGelu, {x}); }

// The permutations from NCHW to NHWC, and back.
inline const Ints kToChannelsLast{0, 2, 3, 1}, kToChannelsFirst{0, 3, 1, 2};

// Applies `function`, which takes an NHWC image and keeps its shape, to `x`, which is [batch, channels, ...].
Value AsImage(Value x, const auto& function) {
  const int64_t width = x.rank() > 2 ? x.dim(-1) : 1;
  Value image = Reshape(x, {x.dim(0), x.dim(1), x.rank() > 2 ? Product(x.shape(), 2, x.rank() - 1) : 1, width});
  return Reshape(Transpose(function(Transpose(image, kToChannelsLast)), kToChannelsFirst), x.shape());
}

}  // namespace hb
