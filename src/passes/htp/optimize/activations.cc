// Replaces GELU's tanh approximation, however the model writes it, by the NPU's GELU. The two differ by under 0.0005, a
// tenth of that operator's own error. The formula is recognized by evaluating it at sample points.
#include <cmath>
#include <numbers>

#include "ir/ops.h"
#include "passes/htp/optimize/optimize.h"

namespace hb {
namespace {

using enum Op;

// Evaluates float nodes as a function of one tensor, `argument`. Their other operands must be scalar constants.
class Formula {
 public:
  // The value of `node` where the argument is `x`. NaN if `node` is no such function.
  double At(Value node, double x) {
    if (node.is_constant()) return ScalarOf(node).value_or(NAN);
    if (node == argument_) return x;
    if (node->inputs.empty() || TouchesQuant(node) || --budget_ < 0) return NAN;
    const auto operand = [&](int i) { return At(node.input(i), x); };
    // clang-format off
    switch (node.op()) {
      case kAdd: return operand(0) + operand(1);
      case kMul: return operand(0) * operand(1);
      case kDiv: return operand(0) / operand(1);
      case kTanh: return std::tanh(operand(0));
      case kSigmoid: return 1 / (1 + std::exp(-operand(0)));
      case kClip: return std::min(std::max(operand(0), node.attrs().Real(AttrKey::kMinValue)), node.attrs().Real(AttrKey::kMaxValue));
      default: return NAN;
    }
    // clang-format on
  }

  explicit Formula(Value argument) : argument_(argument) {}

 private:
  Value argument_;
  int budget_ = 24;
};

bool IsTanhGelu(Value node, Value x) {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (x.type() != node.type() || x.is_constant()) return false;
  return std::ranges::all_of(
      std::array{1., -1., 0., .4, -.4, 2., -2., 3., -3., 5., -5., 10., -10., 1e3, -1e3, 6e4, -6e4}, [&](double at) {
        const double wanted = at / 2 * (1 + std::tanh(kSlope * (at + 0.044715 * at * at * at)));
        return std::abs(Formula(x).At(node, at) - wanted) < 2e-4;
      });
}

// GELU is x * 0.5 * (1 + tanh(...)), so x is an operand of the last Mul or of a Mul just before it. Each is tried.
Value AsGelu(Value product) {
  for (Value factor : product->inputs) {
    for (Value x : factor.is(kMul) ? Values{factor, factor.input(0), factor.input(1)} : Values{factor}) {
      if (IsFloat(x.dtype()) && IsTanhGelu(product, x)) return Gelu(x);
    }
  }
  return {};
}

}  // namespace

Rewrite TanhGeluAsGelu() { return {"tanh_gelu_as_gelu", {kMul}, AsGelu}; }

}  // namespace hb
