// Decompositions that hold only for some types or sizes, and so are not in the operator table (ir/op_table.cc). All but
// that of Softmax are for unquantized nodes.
#include "ir/ops.h"
#include "passes/legalize/legalize.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

// Some decompositions go through a tensor with an extra axis. Past this many elements, it is better to refuse the node.
constexpr int64_t kMaxSpread = 1 << 24;

// The indices 0 to count - 1 along `axis`, in a tensor of `rank` whose other axes have size one.
Value Ramp(Graph& graph, int64_t count, int axis, int rank) {
  return Reshape(Arange(graph, count), With(Shape(rank, 1), axis, count));
}

Value SoftmaxAlongLastAxis(Value node) {
  const int axis = static_cast<int>(node.attrs().Int(kAxis));
  if (axis == node.rank() - 1) return {};
  return MoveAxis(CloneWith(node, {MoveAxis(node.input(0), axis, -1)}, {{kAxis, node.rank() - 1}}), -1, axis);
}

// ReduceProd as rounds of Mul, each of which multiplies the first half of an axis by the second.
Value ProductByHalves(Value node) {
  Value x = node.input(0);
  for (const int64_t along : node.attrs().List(kAxes)) {
    for (const int axis = static_cast<int>(along); x.dim(axis) > 1;) {
      const int64_t size = x.dim(axis), half = size / 2;
      x = Concat({Slice(x, axis, 0, half) * Slice(x, axis, half, 2 * half), Slice(x, axis, 2 * half, size)}, axis);
    }
  }
  return Reshape(x, node.shape());
}

// ArgMax or ArgMin as the lowest index at which the operand equals its maximum or minimum.
Value FirstExtreme(Value node) {
  Value x = node.input(0);
  const int axis = static_cast<int>(node.attrs().Int(kAxis));
  Value is_extreme = Equal(x, Reduce(node.is(kArgMax) ? kReduceMax : kReduceMin, x, {axis}));
  Value places = Select(is_extreme, Ramp(x.graph(), x.dim(axis), axis, x.rank()), x.dim(axis) - 1);
  return Reshape(Reduce(kReduceMin, places, {axis}), node.shape());
}

// An integer Pow by repeated squaring. A negative power is zero, unless the base is 1 or -1.
Value IntegerPower(Value node) {
  Value base = node.input(0), exponent = node.input(1), rest = Abs(exponent), square = base, result = Scalar(base, 1);
  // Any power above 31 overflows, or depends only on whether it is odd.
  rest = Min(rest, Binary(kFmod, rest, 2) + 30);
  for (int bit = 0; bit < 5; ++bit, square = square * square) {
    result = result * Select(Equal(Binary(kFmod, rest / (1 << bit), 2), 1), square, 1);
  }
  return Select(And(Less(exponent, 0), NotEqual(Abs(base), 1)), 0, result);
}

Value PowersOfTwo(Graph& graph, int64_t count) {
  Ints powers = Iota(0, count);
  for (int64_t& power : powers) power = int64_t{1} << power;
  return IntTensor(graph, {count}, powers);
}

// Inverts the bits of `x` where `where` is true. In two's complement, that gives -1 - x.
Value Complement(Value x, Value where) { return Select(where, -1 - x, x); }

Value Shift(Value node) {
  Value x = node.input(0), count = node.input(1), in_range = And(GreaterEqual(count, 0), Less(count, 31));
  Value unit = Gather(PowersOfTwo(x.graph(), 31), Clip(count, 0, 30), 0), negative = Less(x, 0);
  if (node.is(kShiftRight)) return Complement(Select(in_range, Complement(x, negative) / unit, 0), negative);
  // A left shift is a multiplication, which saturates. So the bits that would reach the sign bit are removed first.
  Value room = (1 << 30) / unit, positive = Select(negative, x - INT32_MIN, x), upper = positive / room;
  Value low = (positive - upper / 2 * room * 2) * unit;
  Value sign = Select(Equal(count, 0), Cast(negative, x.dtype()), Binary(kFmod, upper / 2, 2));
  Value last = Select(Equal(count, 31), Binary(kFmod, positive, 2), 0);
  return Select(in_range, low + sign * INT32_MIN, last * INT32_MIN);
}

// A bitwise operator as logic on booleans. The low 31 bits are spread along a new axis, and the sign bit is handled
// separately.
Value Bitwise(Value node) {
  if (node.count() * 31 > kMaxSpread) return {};
  const Op logic = node.is(kBitAnd) ? kAnd : node.is(kBitOr) ? kOr : kXor;
  Value powers = PowersOfTwo(node.graph(), 31);
  const auto bits = [&](Value x) {
    return Equal(Binary(kFmod, Unsqueeze(Select(Less(x, 0), x - INT32_MIN, x), -1) / powers, 2), 1);
  };
  Value low =
      Reduce(kReduceSum, Select(Make(logic, {bits(node.input(0)), bits(node.input(1))}), powers, 0), {-1}, false);
  return Select(Make(logic, {Less(node.input(0), 0), Less(node.input(1), 0)}), low + INT32_MIN, low);
}

Value IntegerMatMul(Value node) {
  Value a = node.attrs().Int(kTransposeA) ? MoveAxis(node.input(0), -1, -2) : node.input(0);
  Value b = node.attrs().Int(kTransposeB) ? node.input(1) : MoveAxis(node.input(1), -1, -2);
  if (node.count() * a.dim(-1) > kMaxSpread) return {};
  return Reduce(kReduceSum, Unsqueeze(a, -2) * Unsqueeze(b, -3), {-1}, false);
}

// For each tap of the window, in a filter's order, the image of the pixels that it reads. Padding reads as `outside`.
Values Taps(Value node, const Ints& window, const Ints& dilation, double outside) {
  const Ints& stride = node.attrs().List(kStride);
  Value padded = Pad(node.input(0), Join(Join({0, 0}, node.attrs().List(kPadAmount)), {0, 0}), kPadConstant, outside);
  Values taps;
  for (int64_t tap = 0; tap < window[0] * window[1]; ++tap) {
    Value& x = taps.emplace_back(padded);
    for (int i = 0; i < 2; ++i) {
      const int64_t first = (i == 0 ? tap / window[1] : tap % window[1]) * dilation[i];
      x = Slice(x, i + 1, first, first + (node.dim(i + 1) - 1) * stride[i] + 1, stride[i]);
    }
  }
  return taps;
}

Value IntegerMaxPool(Value node) {
  if (Product(node.attrs().List(kFilterSize)) > 256) return {};
  Value result;
  for (Value tap : Taps(node, node.attrs().List(kFilterSize), {1, 1}, Lowest(node.dtype()))) {
    result = result ? Max(result, tap) : tap;
  }
  return result;
}

Value IntegerConv(Value node) {
  Value filter = node.input(1);
  const int64_t groups = node.attrs().Int(kGroup), pixels = node.count() / node.dim(3),
                depth = filter.count() / node.dim(3);
  if (node.count() * depth > kMaxSpread || filter.dim(0) * filter.dim(1) > 256) return {};
  Values taps = Taps(node, filter.shape(), node.attrs().List(kDilation), 0);
  for (Value& tap : taps) tap = Reshape(tap, {pixels, groups, 1, filter.dim(2)});
  filter = Reshape(Transpose(filter, {3, 0, 1, 2}), {groups, node.dim(3) / groups, depth});
  Value y = Reshape(Reduce(kReduceSum, Concat(std::move(taps), 3) * filter, {3}), node.shape());
  return node.input(2) ? y + node.input(2) : y;
}

// Replaces a convolution's dilation by zeros between the filter's taps. Null if it is not dilated.
Value SpreadFilter(Value node) {
  const Ints& dilation = node.attrs().List(kDilation);
  if (dilation == Ints{1, 1}) return {};
  Values inputs = node->inputs;
  for (int axis = 0; axis < 2; ++axis) {
    const Shape shape = inputs[1].shape();
    Value spread = PadAxis(Reshape(inputs[1], {Product(shape, 0, axis + 1), 1, Product(shape, axis + 1)}), 1, 0,
                           dilation[axis] - 1);
    inputs[1] = Slice(Reshape(spread, With(shape, axis, shape[axis] * dilation[axis])), axis, 0,
                      (shape[axis] - 1) * dilation[axis] + 1);
  }
  return CloneWith(node, std::move(inputs), node.attrs().With({kDilation, Ints{1, 1}}));
}

Value Wrapped(Value indices, int64_t size) { return Select(Less(indices, 0), indices + size, indices); }

// Any scatter as one of whole rows into a matrix, or as a masked reduction if it takes a maximum, a minimum or a
// product of integers. Null if it has that form already, or is too large.
Value ScatterRows(Value node) {
  Value x = node.input(0), indices = node.input(1), rows;
  const bool by_tuple = node.is(kScatterNd);
  const int depth = by_tuple ? static_cast<int>(indices.dim(-1)) : x.rank();
  const int64_t width = Product(x.shape(), depth), count = node.input(2).count() / width, height = x.count() / width;
  for (int axis = 0; axis < depth; ++axis) {
    Value place = by_tuple ? Slice(indices, -1, axis, axis + 1) : indices;
    const bool is_given = by_tuple || axis == node.attrs().Int(kAxis);
    place = is_given ? Wrapped(place, x.dim(axis)) : Ramp(x.graph(), indices.dim(axis), axis, depth);
    rows = rows ? rows * x.dim(axis) + place : place;
  }
  const int64_t reduction = node.attrs().Int(kReduction);
  Value matrix = Reshape(x, {height, width}), updates = Reshape(node.input(2), {count, width});
  if (reduction == kReduceByMax || reduction == kReduceByMin) {
    if (count * x.count() > kMaxSpread) return {};
    const bool is_max = reduction == kReduceByMax;
    Value hits = Equal(Reshape(rows, {count, 1, 1}), Ramp(x.graph(), height, 1, 3));
    Value best = Reduce(is_max ? kReduceMax : kReduceMin, Select(hits, Unsqueeze(updates, 1), matrix), {0}, false);
    return Reshape(Binary(is_max ? kMax : kMin, matrix, best), x.shape());
  }
  if (reduction == kReduceByMul && !IsFloat(x.dtype())) {
    if (count * x.count() > kMaxSpread) return {};
    Value hits = Equal(Reshape(rows, {count, 1, 1}), Ramp(x.graph(), height, 1, 3));
    return Reshape(matrix * Reduce(kReduceProd, Select(hits, Unsqueeze(updates, 1), 1), {0}, false), x.shape());
  }
  if (by_tuple && matrix == x && indices.shape() == Shape{count, 1}) return {};
  return Reshape(Make(kScatterNd, {matrix, Reshape(rows, {count, 1}), updates}, {{kReduction, reduction}}), x.shape());
}

Value OnIntegers(Value node) {
  switch (node.op()) {
    case kPow:
      return IntegerPower(node);
    case kShiftLeft:
    case kShiftRight:
      return Shift(node);
    case kBitAnd:
    case kBitOr:
    case kBitXor:
      return Bitwise(node);
    case kReduceMean:
      return Make(kReduceSum, node->inputs, node.attrs()) / (static_cast<double>(node.input(0).count()) / node.count());
    case kArgMax:
    case kArgMin:
      return FirstExtreme(node);
    case kMatMul:
      return IntegerMatMul(node);
    case kConv:
      return IntegerConv(node);
    case kMaxPool:
      return IntegerMaxPool(node);
    default:
      return {};
  }
}

}  // namespace

Value Decompose(Value node) {
  if (node.is(kSoftmax)) return SoftmaxAlongLastAxis(node);
  if (TouchesQuant(node)) return {};
  if (node.is(kMatMul) && node.input(2))
    return Make(kMatMul, {node.input(0), node.input(1)}, node.attrs()) + node.input(2);
  if (node.is(kConv) && IsFloat(node.dtype())) return SpreadFilter(node);
  if (node.is(kReduceProd)) return ProductByHalves(node);
  if (node.is(kScatterElements) || node.is(kScatterNd)) {
    return node.dtype() != DType::kBool && node.input(1).dtype() == DType::kInt32 ? ScatterRows(node) : Value();
  }
  return node.input(0).dtype() == DType::kInt32 ? OnIntegers(node) : Value();
}

}  // namespace hb
