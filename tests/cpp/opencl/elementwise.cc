// A program takes long to compile, so each of these chains tests many operators, one in each row of its result.
#include <numeric>

#include "base/error.h"
#include "opencl/trial.h"

namespace hb::opencl {
namespace elementwise {

using enum Op;

// Row i is `results[i]`, which all have the same shape. The selection fuses into a few kernels.
Value OneRowEach(ClTrial& t, const Values& results) {
  std::vector<double> numbers(results.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  Value row = t.Given({DType::kInt32, {std::ssize(numbers), 1}}, numbers);
  Value all = BroadcastTo(row, results[0].shape()), y = results[0];
  for (size_t i = 1; i < results.size(); ++i) y = Select(Equal(all, i), Cast(results[i], y.dtype()), y);
  return y;
}

// Two inputs that hold every pair of `values`, in each of `rows` rows.
std::pair<Value, Value> Pairs(ClTrial& t, DType dtype, int64_t rows, const std::vector<double>& values) {
  std::vector<double> left, right;
  for (int64_t row = 0; row < rows; ++row) {
    for (double a : values) {
      left.insert(left.end(), values.size(), a);
      right.insert(right.end(), values.begin(), values.end());
    }
  }
  const TensorType type(dtype, {rows, std::ssize(left) / rows});
  return {t.Given(type, left), t.Given(type, right)};
}

void CheckOperators(DType dtype, const std::vector<Op>& unary, const std::vector<Op>& binary,
                    const std::vector<double>& values) {
  ClTrial t(1);
  const auto [a, b] = Pairs(t, dtype, std::ssize(unary) + std::ssize(binary), values);
  Values results;
  for (Op op : unary) {
    results.push_back(
        Make(op, {a},
             {{AttrKey::kAlpha, 0.7}, {AttrKey::kMinValue, IsSigned(dtype) ? -1.0 : 1.0}, {AttrKey::kMaxValue, 6.0}}));
  }
  for (Op op : binary) {
    const bool divides = (op == kDiv || op == kFmod) && !IsFloat(dtype);
    results.push_back(Make(op, {a, divides ? Select(Equal(b, 0), 3, b) : b}));
  }
  t.Check(TestEngine(Style::kNative), {OneRowEach(t, results)}, 2e-6);
}

TEST(OpenCl, RealOperators) {
  CheckOperators(DType::kFloat32,
                 {kAbs,  kNeg,  kSign, kCeil, kFloor,   kRound, kExp,  kLog,       kSqrt,     kRsqrt, kSin,  kCos,
                  kAsin, kAtan, kErf,  kRelu, kSigmoid, kTanh,  kGelu, kHardSwish, kSoftplus, kElu,   kClip, kIsNan},
                 {kAdd, kSub, kMul, kDiv, kFmod, kPow, kMin, kMax, kPrelu, kEqual, kNotEqual, kLess, kLessEqual,
                  kGreater, kGreaterEqual},
                 {0, 1e-4, 0.3, -0.5, 1, 2.5, -3, 7, -20, 100, -100, INFINITY, -INFINITY, NAN});
}

TEST(OpenCl, IntegerOperatorsWrap) {
  for (DType dtype : {DType::kInt8, DType::kUInt32, DType::kInt64}) {
    std::vector<double> values{0, 1, 2, 7, 31, 32, 64, std::min(Highest(dtype), 0x1p62)};
    if (IsSigned(dtype)) values.insert(values.end(), {-1, -3, Lowest(dtype)});
    CheckOperators(dtype, {kAbs, kNeg, kSign, kRelu, kClip},
                   {kAdd, kMul, kDiv, kFmod, kPow, kMin, kPrelu, kLess, kBitXor, kShiftLeft, kShiftRight}, values);
  }
}

TEST(OpenCl, CastsTruncateWrapAndRound) {
  ClTrial t(1);
  const auto [x, unused] = Pairs(t, DType::kFloat32, 7, {0, 0.4, -0.9, 1.0004, 129.7, -200.5, 70000, 3e9});
  Values results;
  for (DType dtype : {DType::kFloat16, DType::kInt8, DType::kUInt16, DType::kInt32, DType::kInt64, DType::kBool})
    results.push_back(Cast(Cast(x, dtype), DType::kFloat32));
  results.push_back(Cast(Cast(Abs(x), DType::kUInt64), DType::kFloat32));
  t.Check(TestEngine(Style::kNative), {OneRowEach(t, results)}, 0);
}

TEST(OpenCl, QuantizingBreaksTiesToEvenAndSaturates) {
  ClTrial t(1);
  const Element per_row{DType::kInt8, std::make_shared<Quant>(Quant{{0.5F, 2}, {1, -7}, 0})};
  Value x = t.Given({DType::kFloat32, {2, 5}}, {0.25, 0.75, -1.25, 1e9, -INFINITY, 1, 3, 5, -999, 100});
  EXPECT_EQ(t.Check(TestEngine(Style::kNative), {Dequantize(Quantize(x, per_row))}, 0), KernelList{"map"});
}

TEST(OpenCl, AChainWithManyOperandsIsSplit) {
  ClTrial t(1);
  Value sum = t.Input({3, 19});
  for (int i = 0; i < 45; ++i) sum = sum + t.Input({i % 2 ? 3 : 1, 19});
  EXPECT_LE(t.Check(TestEngine(Style::kNative), {sum}).size(), 6);
}

TEST(OpenCl, IntegerDivisionByZeroIsAnError) {
  ClTrial t(1);
  const auto plan =
      t.Compile(TestEngine(Style::kNative), {t.Input({DType::kInt32, {3}}) / t.Given({DType::kInt32, {3}}, {1, 2, 0})});
  EXPECT_THROW(t.Run(*plan), InvalidArgument);
}

TEST(OpenCl, RefusesWhatHasNoMeaning) {
  ClTrial t(1);
  EXPECT_THROW(TestEngine(Style::kNative).Validate(Exp(t.Input({DType::kInt32, {3}}))), Unsupported);
  EXPECT_THROW(TestEngine(Style::kNative).Validate(Cast(t.Input({3}), DType::kFloat64)), Unsupported);
}

}  // namespace elementwise
}  // namespace hb::opencl
