#include "passes/simplify/spellings.h"

#include <algorithm>
#include <cmath>

#include "ir/ops.h"
#include "ir/quantized.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

bool IsPlain(Value node, Op op) { return node.is(op) && IsPlainFloat(node); }

Value UnderPower(Value value, double exponent) {
  const bool is_power = IsPlain(value, kPow) && ScalarOf(value.input(1)) == exponent;
  return is_power && value.input(0).shape() == value.shape() ? value.input(0) : Value();
}

// The node as one step of PeelScalars.
std::optional<Peeled> OneStep(Value node) {
  if (node->inputs.empty() || !IsPlainFloat(node)) return std::nullopt;
  if (node.is(kReshape) || node.is(kRelu)) return Peeled{node.input(0)};
  if (node.is(kClip) && node.attrs().Real(kMaxValue) >= Highest(node.dtype())) {
    return Peeled{.operand = node.input(0), .floor = std::max(node.attrs().Real(kMinValue), 0.0)};
  }
  if (!node.is(kAdd) && !node.is(kMul) && !node.is(kDiv) && !node.is(kMax)) return std::nullopt;
  for (int side = 0; side < (node.is(kDiv) ? 1 : 2); ++side) {
    Value x = node.input(side);
    const double number = ScalarOf(node.input(1 - side)).value_or(-1);
    if (!(number >= 0) || std::isinf(number)) continue;
    if (node.is(kAdd)) return Peeled{.operand = x, .term = number};
    if (node.is(kMax)) return Peeled{.operand = x, .floor = number};
    if (number > 0) return Peeled{.operand = x, .factor = node.is(kMul) ? number : 1 / number};
  }
  return std::nullopt;
}

}  // namespace

bool IsPlainFloat(Value node) {
  return (node.dtype() == DType::kFloat32 || node.dtype() == DType::kFloat16) && !TouchesQuant(node);
}

Peeled PeelScalars(Value value) {
  constexpr int kLongestChain = 12;
  Peeled whole{value};
  for (int i = 0; i < kLongestChain; ++i) {
    const std::optional<Peeled> step = OneStep(whole.operand);
    if (!step) break;
    if (step->floor > 0) whole.floor = std::max(whole.floor, step->floor * whole.factor + whole.term);
    whole.term += step->term * whole.factor;
    whole.factor *= step->factor;
    whole.operand = step->operand;
  }
  return whole;
}

Value Unbroadcast(Value value) {
  if (!IsPlain(value, kTile)) return value;
  Value x = value.input(0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) != 1 && x.dim(axis) != value.dim(axis)) return value;
  }
  return x;
}

Value UnderReciprocal(Value value) {
  const bool divides_one = IsPlain(value, kDiv) && ScalarOf(value.input(0)) == 1;
  return divides_one && value.input(1).shape() == value.shape() ? value.input(1) : UnderPower(value, -1);
}

Value UnderSquare(Value value) {
  if (IsPlain(value, kReshape) || IsPlain(value, kTranspose)) {
    Value x = UnderSquare(value.input(0));
    return x ? CloneWith(value, {x}) : x;
  }
  Value x = IsPlain(value, kMul) && value.input(0) == value.input(1) ? value.input(0) : UnderPower(value, 2);
  return IsPlain(x, kAbs) ? x.input(0) : x;
}

Value UnderRoot(Value value) { return IsPlain(value, kSqrt) ? value.input(0) : UnderPower(value, 0.5); }

Value UnderInverseRoot(Value value) { return IsPlain(value, kRsqrt) ? value.input(0) : UnderPower(value, -0.5); }

std::optional<Quotient> AsQuotient(Value node) {
  if (IsPlain(node, kDiv)) return Quotient{node.input(0), Unbroadcast(node.input(1))};
  for (int side = 0; side < 2 && IsPlain(node, kMul); ++side) {
    Value denominator = UnderReciprocal(Unbroadcast(node.input(side)));
    if (denominator) return Quotient{node.input(1 - side), Unbroadcast(denominator)};
  }
  return std::nullopt;
}

std::optional<Average> AsAverage(Value node) {
  if (!IsPlain(node, kReduceMean) && !IsPlain(node, kReduceSum)) return std::nullopt;
  const Ints& axes = node.attrs().List(kAxes);
  return Average{node.input(0), axes, node.is(kReduceSum) ? static_cast<double>(RowSize(node.input(0), axes)) : 1};
}

int64_t RowSize(Value x, const Ints& axes) { return Product(Permute(x.shape(), axes)); }

bool LinesUp(Value statistic, Value x, const Ints& axes) {
  Shape kept = x.shape();
  for (const int64_t axis : axes) kept[axis] = 1;
  return statistic.rank() <= x.rank() && PadRank(statistic.shape(), x.rank()) == kept;
}

Value AlongRows(Value x, const Ints& axes, const std::function<Value(Value rows)>& function) {
  Ints others = Iota(0, x.rank());
  EraseIf(others, [&](int64_t axis) { return Contains(axes, axis); });
  const Ints perm = Join(others, axes);
  Value moved = Transpose(x, perm);
  Value rows = Reshape(moved, Join(Permute(x.shape(), others), {RowSize(x, axes)}));
  return Transpose(Reshape(function(rows), moved.shape()), Inverse(perm));
}

}  // namespace hb
