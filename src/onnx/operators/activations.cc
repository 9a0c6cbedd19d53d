// Activations, and the other elementwise functions of one tensor.
#include <cctype>
#include <numbers>

#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"

namespace hb::onnx {
namespace {

template <Op kOp>
Value Primitive(Import& op) {
  return Make(kOp, {op.Input(0)});
}

template <Value (*kFunction)(Value)>
Value Apply(Import& op) {
  return kFunction(op.Input(0));
}

Value Reciprocal(Value x) { return 1 / x; }
Value Tan(Value x) { return Make(Op::kSin, {x}) / Make(Op::kCos, {x}); }
Value Acos(Value x) { return Make(Op::kAsin, {Sqrt((1 - x) * 0.5)}) * 2; }
Value Cosh(Value x) { return Exp(x - std::numbers::ln2) + Exp(-std::numbers::ln2 - x); }
Value Sinh(Value x) { return Tanh(x) * Cosh(x); }
Value Atanh(Value x) { return (Log1p(x) - Log1p(-x)) * 0.5; }
Value Softsign(Value x) { return x / (Abs(x) + 1); }
Value Softplus(Value x) { return Make(Op::kSoftplus, {x}); }
Value Elu(Value x, double alpha) { return Make(Op::kElu, {x}, {{AttrKey::kAlpha, alpha}}); }
Value LeakyRelu(Value x, double alpha) { return Binary(Op::kPrelu, x, alpha); }
Value HardSigmoid(Value x, double alpha, double beta) { return Clip(x * alpha + beta, 0, 1); }
Value ThresholdedRelu(Value x, double alpha) { return Select(Greater(x, alpha), x, 0); }
Value Swish(Value x, double alpha) { return alpha == 1 ? Silu(x) : x * Sigmoid(x * alpha); }

Value Expm1(Value x) {
  if (x.dtype() != DType::kFloat64) return Select(Less(Abs(x), 0.02), x * (x * (x * (1.0 / 6) + 0.5) + 1), Exp(x) - 1);
  Value half = Tanh(x * 0.5);
  return Select(Less(Abs(x), 1), half * 2 / (1 - half), Exp(x) - 1);
}

// log(x) + log(1 + sqrt(1 - 1 / x^2)). An infinite x would make the root NaN, so x is capped where the root reaches 1.
Value Acosh(Value x) {
  Value near = Min(x, x.dtype() == DType::kFloat64 ? 0x1p32 : 0x1p12);
  return Log(x) + Log1p(Sqrt((near - 1) / near * (1 / near + 1)));
}

// x * tanh(softplus(x)), rewritten in terms of the sigmoid, which is far more accurate in fp16.
Value Mish(Value x) {
  Value rising = Sigmoid(x), falling = 1 - rising;
  return x * (rising * (falling + 1) / (falling * falling + 1));
}

// log(|x| + sqrt(x^2 + 1)), with max(|x|, 1) taken out so that nothing large is squared.
Value Asinh(Value x) {
  Value large = Max(Abs(x), 1), small = Min(Abs(x), 1), inverse = 1 / large;
  Value magnitude = Log(large) + Log(small + Sqrt(small * small + inverse * inverse));
  if (x.dtype() != DType::kFloat64) {
    return Select(Less(small, 0.05), x * (1 - small * small * (1.0 / 6)), magnitude * Sign(x));
  }
  Value square = small * small;
  return Select(Less(small, 1), Log1p(small + square / (Sqrt(square + 1) + 1)), magnitude) * Sign(x);
}

Value Selu(Import& op) { return Elu(op.Input(0), op.Real("alpha", 1.67326319f)) * op.Real("gamma", 1.05070102f); }

void CheckCelu(Import& op) {
  if (op.Real("alpha", 1) == 0) Refuse(RefusalKind::kUnsupportedFeature, "an alpha of 0 is not supported");
}

Value Celu(Import& op) {
  Value x = op.Input(0);
  const double alpha = op.Real("alpha", 1);
  if (alpha == 1) return Elu(x, 1);
  Value exponent = Min(x, 0) / alpha;
  return Relu(x) + (alpha > 0 ? Elu(exponent, 1) : Expm1(exponent)) * alpha;
}

Value Shrink(Import& op) {
  Value x = AsExactFloat(op.Input(0));
  const double bound = op.Real("lambd", 0.5), bias = op.Real("bias", 0);
  return Cast(Select(Less(x, -bound), x + bias, Select(Greater(x, bound), x - bias, 0)), op.Input(0).dtype());
}

Value ChosenGelu(Import& op) {
  return op.Choice("approximate", {"none", "tanh"}) ? TanhGelu(op.Input(0)) : Gelu(op.Input(0));
}

Value BiasSplitGelu(Import& op) {
  Value x = op.Input(0) + op.Input(1);
  const int64_t half = x.dim(-1) / 2;
  return Slice(x, -1, 0, half) * Gelu(Slice(x, -1, half, x.dim(-1)));
}

// A bound that is left out is the largest finite number of the type, so infinities do not pass.
Value ClipByAttributes(Import& op) {
  Value x = op.Input(0);
  const double largest = Highest(x.dtype());
  return Clip(x, op.Has("min") ? std::max(op.Real("min"), -largest) : -largest,
              op.Has("max") ? std::min(op.Real("max"), largest) : largest);
}

Value ClipByInputs(Import& op) {
  Value x = op.Input(0), low = op.Optional(1), high = op.Optional(2);
  if (IsFloat(x.dtype())) {
    if (!low) low = Scalar(x, Lowest(x.dtype()));
    if (!high) high = Scalar(x, Highest(x.dtype()));
    const auto lowest = KnownNumber(low), highest = KnownNumber(high);
    if (lowest && highest) return Clip(x, *lowest, *highest);
  }
  if (low) x = Max(x, Reshape(low, {}));
  return high ? Min(x, Reshape(high, {})) : x;
}

Value IsInf(Import& op) {
  Value x = op.Input(0);
  const bool negative = op.Flag("detect_negative", true), positive = op.Flag("detect_positive", true);
  if (!negative && !positive) return Full(op.graph(), {DType::kBool, x.shape()}, 0);
  return Equal(negative && positive ? Abs(x) : x, positive ? kInfinity : -kInfinity);
}

void RefuseTraining(Import& op) {
  if (op.HasInput(2) && op.ConstantInt(2) && !(op.HasInput(1) && op.ConstantReal(1) == 0)) {
    Refuse(RefusalKind::kTraining, "in training mode it is random");
  }
}

void CheckDropout(Import& op) {
  const auto is_known = [&](size_t i) { return !op.HasInput(i) || op.InputInfo(i).constant; };
  if (is_known(1) && is_known(2)) RefuseTraining(op);
}

Values Dropout(Import& op) {
  op.Ignore("ratio");
  op.Ignore("seed");
  RefuseTraining(op);
  Value x = Moved(op);
  return {x, op.Wants(1) ? Full(op.graph(), {op.version() < 10 ? x.dtype() : DType::kBool, x.shape()}, 1) : Value()};
}

}  // namespace

Value Activate(Value x, std::string_view name, const std::vector<float>& parameters) {
  std::string key(name);
  for (char& letter : key) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto given = [&](size_t i, double fallback) { return i < parameters.size() ? parameters[i] : fallback; };
  if (key.empty() || key == "none") return x;
  if (key == "relu") return Relu(x);
  if (key == "tanh") return Tanh(x);
  if (key == "sigmoid") return Sigmoid(x);
  if (key == "silu" || key == "swish") return Silu(x);
  if (key == "softsign") return Softsign(x);
  if (key == "softplus") return Softplus(x);
  if (key == "hardswish") return Make(Op::kHardSwish, {x});
  if (key == "elu") return Elu(x, given(0, 1));
  if (key == "leakyrelu") return LeakyRelu(x, given(0, 0.01));
  if (key == "thresholdedrelu") return ThresholdedRelu(x, given(0, 1));
  if (key == "hardsigmoid") return HardSigmoid(x, given(0, 0.2), given(1, 0.5));
  if (key == "affine") return x * given(0, 1) + given(1, 0);
  if (key == "scaledtanh") return Tanh(x * given(1, 1)) * given(0, 1);
  if (key == "clip") return Clip(x, given(0, -kInfinity), given(1, kInfinity));
  Refuse(RefusalKind::kUnsupportedFeature, "the activation {} is not supported", name);
}

void CheckActivation(Import& op) {
  Activate(Tensor(op.graph(), {DType::kFloat32, {}}, {0}), op.Text("activation", ""), {});
}

Rows ActivationRows() {
  using enum Op;
  // clang-format off
  return {
      {"Abs", 6, Primitive<kAbs>},
      {"Acos", 7, Apply<Acos>},
      {"Acosh", 9, Apply<Acosh>},
      {"Asin", 7, Primitive<kAsin>},
      {"Asinh", 9, Apply<Asinh>},
      {"Atan", 7, Primitive<kAtan>},
      {"Atanh", 9, Apply<Atanh>},
      {"Ceil", 6, Primitive<kCeil>},
      {"Celu", 12, Celu, {}, "`alpha` is not 0", CheckCelu},
      {"Clip", 6, ClipByAttributes},
      {"Clip", 11, ClipByInputs},
      {"Cos", 7, Primitive<kCos>},
      {"Cosh", 9, Apply<Cosh>},
      {"Dropout", 7, Dropout, {2}, "not in training mode", CheckDropout},
      {"Elu", 6, [](Import& op) { return Elu(op.Input(0), op.Real("alpha", 1)); }},
      {"Erf", 9, Primitive<kErf>},
      {"Exp", 6, Primitive<kExp>},
      {"Expm1", 29, Apply<Expm1>},
      {"Floor", 6, Primitive<kFloor>},
      {"GeGLU", 29, [](Import& op) { return ChosenGelu(op) * op.Input(1); }},
      {"Gelu", 20, ChosenGelu},
      {"HardSigmoid", 6,
       [](Import& op) { return HardSigmoid(op.Input(0), op.Real("alpha", 0.2f), op.Real("beta", 0.5)); }},
      {"HardSwish", 14, Primitive<kHardSwish>},
      {"IsInf", 10, IsInf},
      {"IsNaN", 9, Primitive<kIsNan>},
      {"LeakyRelu", 6, [](Import& op) { return LeakyRelu(op.Input(0), op.Real("alpha", 0.01f)); }},
      {"Log", 6, Primitive<kLog>},
      {"Log1p", 29, Apply<Log1p>},
      {"Mish", 18, Apply<Mish>},
      {"Neg", 6, Primitive<kNeg>},
      {"Not", 1, Primitive<kNot>},
      {"Reciprocal", 6, Apply<Reciprocal>},
      {"Relu", 6, Primitive<kRelu>},
      {"Round", 11, Primitive<kRound>},
      {"Selu", 6, Selu},
      {"Shrink", 9, Shrink},
      {"Sigmoid", 6, Primitive<kSigmoid>},
      {"Sign", 9, Primitive<kSign>},
      {"Sin", 7, Primitive<kSin>},
      {"Sinh", 9, Apply<Sinh>},
      {"Softplus", 1, Apply<Softplus>},
      {"Softsign", 1, Apply<Softsign>},
      {"Sqrt", 6, Primitive<kSqrt>},
      {"SwiGLU", 28, [](Import& op) { return Swish(op.Input(0), op.Real("alpha", 1)) * op.Input(1); }},
      {"Swish", 24, [](Import& op) { return Swish(op.Input(0), op.Real("alpha", 1)); }},
      {"Tan", 7, Apply<Tan>},
      {"Tanh", 6, Primitive<kTanh>},
      {"ThresholdedRelu", 1, [](Import& op) { return ThresholdedRelu(op.Input(0), op.Real("alpha", 1)); }},
      {"com.microsoft.BiasGelu", 1, [](Import& op) { return Gelu(op.Input(0) + op.Input(1)); }},
      {"com.microsoft.BiasSplitGelu", 1, BiasSplitGelu},
      {"com.microsoft.FastGelu", 1, [](Import& op) { return TanhGelu(Plus(op.Input(0), op.Optional(1))); }},
      {"com.microsoft.Gelu", 1, Primitive<kGelu>},
      {"com.microsoft.QuickGelu", 1, [](Import& op) { return Swish(op.Input(0), op.Real("alpha", 1.702f)); }},
  };
  // clang-format on
}

}  // namespace hb::onnx
