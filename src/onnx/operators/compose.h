// Checks and small compositions of primitives that the importers of several operator families share.
#pragma once

#include <limits>

#include "onnx/import.h"

namespace hb::onnx {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
// The most steps of a loop, a recurrence or a window that may be unrolled.
inline constexpr int64_t kMaxSteps = 16384;

// Throws ShapeMismatch unless `holds`. Use it for a condition on shapes or on values that follow from them, which may
// fail only because of placeholder sizes.
template <class... Args>
void Require(bool holds, fmt::format_string<Args...> text, Args&&... args) {
  if (!holds) Fail<ShapeMismatch>(text, std::forward<Args>(args)...);
}
void RequireRank(Value x, int least, int most);
inline void RequireRank(Value x, int rank) { RequireRank(x, rank, rank); }
void RequireShape(Value x, const Shape& shape);
// Returns `values`, or throws ShapeMismatch unless there are `count` of them, each from `least` to INT32_MAX. `what`
// names them in the message.
Ints Sizes(Ints values, size_t count, int64_t least, std::string_view what);
inline int64_t Size(int64_t value, int64_t least, std::string_view what) { return Sizes({value}, 1, least, what)[0]; }
// Returns `count`, a number of steps to unroll, or refuses the node if it is above kMaxSteps.
int64_t Steps(int64_t count);
// Returns the axes counted from the front. Throws if one is out of range or repeated.
Ints DistinctAxes(Ints axes, int rank);
// The dtype for one of ONNX's type numbers. Refuses a packed type, and one that the IR lacks.
DType TypeNumbered(int64_t onnx_type);

// An input of an operator that only moves values. A per-tensor quantization is kept, and a per-axis one gives plain
// integers.
Value Moved(const Import& op, size_t input = 0);
// A list that older opsets give as an attribute and newer ones as an input. Empty if there is neither.
Ints ListOrInput(Import& op, std::string_view name, size_t input);
// Folds `x` if it is a dequantized constant, so that arithmetic on it folds too. Anything else, even null, is returned
// as it is.
Value Folded(Value x);
// The value of `x` if it has one element and follows from constants; otherwise null.
std::optional<double> KnownNumber(Value x);

// Integers and bools become float32.
Value AsFloat(Value x);
// For an integer result that is defined through real numbers: integers become float64, since float32 rounds them from
// 2^24 on. A backend without float64 leaves the node to ONNX Runtime.
Value AsExactFloat(Value x);
// The type for the intermediate values of an operator on `x`: float32, unless `x` is float64.
inline DType WorkingType(Value x) { return x.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32; }
// Throws ShapeMismatch if `indices` is a constant with an index outside an axis of `size`. A large constant is folded
// only when a backend reads it, and partitioning would blame an error at that point on the node, even if the
// placeholder sizes caused it.
void RequireIndices(Value indices, int64_t size);
// Gather, after RequireIndices.
Value LookUp(Value table, Value indices, int axis = 0);
// The vector `x`, shaped to broadcast along `axis` of a tensor of `rank`.
Value Along(Value x, int axis, int rank);
// 0, 1, ... as int32 along `axis` of a tensor of `rank`.
Value Ramp(Graph& graph, int64_t count, int axis, int rank);
// As BroadcastTo, but the result must have `shape`.
Value Stretch(Value x, const Shape& shape);
// x[..., index, ...], without the axis.
Value Take(Value x, int axis, int64_t index);
// Joins equal shapes along a new axis.
Value Stack(Values parts, int axis);
Value Reverse(Value x, int axis);
// Puts step - 1 zeros between neighbors along `axis`.
Value Dilate(Value x, int axis, int64_t step);
// a + b, where a null operand counts as zero.
Value Plus(Value a, Value b);
// NumPy's matmul, which also takes vectors.
Value NumpyMatMul(Value a, Value b);
// x @ weights + bias. The bias may be null.
Value Project(Value x, Value weights, Value bias, bool transpose_x = false, bool transpose_weights = false);
// Writes update[b, ..., i, ...] to cache[b, ..., places[b, i], ...] along `axis`. `places` is int32, and may broadcast.
Value WriteAlong(Value cache, Value update, Value places, int axis);

// Normalizes `x` over the axes from `first_axis` on. `op` is kLayerNorm or kRmsNorm. Gamma and beta broadcast, and may
// be null.
Value Normalize(Op op, Value x, Value gamma, Value beta, int first_axis, double epsilon);
// The Euclidean norm over `axes`, computed so that the squares do not overflow. With kReduceMean it is the root mean
// square.
Value Length(Value x, const Ints& axes, Op reduction = Op::kReduceSum);
// log(1 + x), which stays accurate for small x.
Value Log1p(Value x);
// GELU's approximation by tanh.
Value TanhGelu(Value x);
inline Value Silu(Value x) { return x * Sigmoid(x); }
// Applies an activation that an operator names in an attribute, in any letter case. `parameters` are its alpha and
// beta, where given. Refuses an unknown name.
Value Activate(Value x, std::string_view name, const std::vector<float>& parameters);
// Refuses the node unless Activate knows the name in its attribute `activation`.
void CheckActivation(Import& op);

// Whether an operator should take the form with the fewest nodes, which suits the NPU. A model that is padded to a
// capacity keeps the composed form, since that has rules for padding.
inline bool PrefersWholeOperators(const Import& op) {
  return op.dialect() == Dialect::kQnnIntegers || (op.dialect() == Dialect::kQnn && !op.graph().fixed_form);
}

}  // namespace hb::onnx
