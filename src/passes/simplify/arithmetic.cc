// Removes arithmetic that does nothing, and replaces arithmetic that has a cheaper form.
#include "ir/ops.h"
#include "passes/simplify/simplify.h"

namespace hb {
namespace {

using enum Op;

Value DropIdentity(Value node) {
  if (TouchesQuant(node)) return {};
  const double identity = node.is(kAdd) || node.is(kSub) ? 0 : 1;
  for (int side = 0; side < (node.is(kAdd) || node.is(kMul) ? 2 : 1); ++side) {
    Value x = node.input(side), other = node.input(1 - side);
    if (other.is_constant() && ScalarOf(other) == identity && x.type() == node.type()) return x;
  }
  return {};
}

Value SmallPower(Value node) {
  Value x = node.input(0);
  const std::optional<double> exponent = node.input(1).is_constant() ? ScalarOf(node.input(1)) : std::nullopt;
  if (!exponent || TouchesQuant(node) || x.type() != node.type()) return {};
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (!IsFloat(x.dtype())) return {};
  return exponent == 0.5 ? Sqrt(x) : exponent == -0.5 ? Make(kRsqrt, {x}) : exponent == -1 ? 1 / x : Value();
}

bool Holds(DType wide, DType narrow) {
  if (narrow == DType::kBool) return true;
  if (IsFloat(wide) != IsFloat(narrow)) return false;
  return Lowest(wide) <= Lowest(narrow) && Highest(wide) >= Highest(narrow);
}

Value MergeCasts(Value node) {
  Value inner = node.input(0);
  if (!inner.is(kCast) || TouchesQuant(node) || TouchesQuant(inner)) return {};
  return Holds(inner.dtype(), inner.input(0).dtype()) ? Cast(inner.input(0), node.dtype()) : Value();
}

Value ChooseNow(Value node) {
  const std::optional<double> condition = ScalarOf(node.input(0));
  return condition && !TouchesQuant(node) ? BroadcastTo(node.input(*condition != 0 ? 1 : 2), node.shape()) : Value();
}

}  // namespace

Rewrites SimplifyArithmetic() {
  const Pattern x = Any([](Value value) { return !value.quant(); });
  return {{"drop_identity", {kAdd, kSub, kMul, kDiv, kPow}, DropIdentity},
          {"small_power", {kPow}, SmallPower},
          {"reciprocal_root", Near(1) / Is(kSqrt, {x}), [x](const Match& m) { return Make(kRsqrt, {m[x]}); }},
          {"merge_casts", {kCast}, MergeCasts},
          {"constant_condition", {kSelect}, ChooseNow}};
}

}  // namespace hb
