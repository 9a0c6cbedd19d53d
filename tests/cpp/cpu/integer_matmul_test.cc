// MatMulInteger, ConvInteger and MatMulNBits, in the primitives that their importers make.
#include "cpu/quantized.h"

namespace hb::cpu {
namespace {

using enum Op;
using enum AttrKey;

Value Centered(Trial& t, const Shape& shape, bool is_constant) {
  const DType dtype = AnyByte(t);
  const auto make = [&](const Shape& dims, bool fixed) {
    return Cast(fixed ? t.Weights({dtype, dims}) : t.Input({dtype, dims}), DType::kInt32);
  };
  const Value x = make(shape, is_constant);
  if (t.Chance(4)) return x;
  return x - make(is_constant && t.Chance() ? Shape{shape.back()} : Shape{}, is_constant || t.Chance());
}

Value Convolved(Trial& t, Value planes, bool is_constant) {
  const int64_t channels = planes.dim(1), groups = t.Chance(3) ? channels : 1;
  const Value filter = Centered(t, {3, 3, channels / groups, groups > 1 ? groups : 20}, is_constant);
  return Make(kConv, {Transpose(planes, kToChannelsLast), filter},
              {{kStride, Ints{1, 2}}, {kPadAmount, Ints{1, 1, 1, 1}}, {kDilation, Ints{1, 1}}, {kGroup, groups}});
}

TEST(IntegerMatMuls, SumsAreExact) {
  Kernels kernels = CheckGraphs(120, [](Trial& t) -> Values {
    if (t.Chance(3)) return {Convolved(t, Centered(t, {1, t.Pick({3, 8}), 6, 7}, false), !t.Chance(3))};
    const int64_t depth = t.Between(1, 70), columns = t.Between(1, 70);
    const Value a = Centered(t, {2, t.Between(1, 9), depth}, false);
    if (t.Chance(3)) return {MatMul(a, Centered(t, {2, depth, columns}, false))};
    return {MatMul(a, Centered(t, {depth, columns}, !t.Chance(3))), MatMul(a, Centered(t, {depth, 5}, true))};
  });
  kernels.erase("reference");  // A reference step casts the zero points.
  EXPECT_EQ(Computing(kernels), (Kernels{"int8_conv", "int8_depthwise", "int8_matmul"}));
}

// The last graphs have the largest weights and sums that Winograd's method accepts, and then larger ones.
TEST(IntegerMatMuls, WinogradIsExact) {
  const auto convolve = [](Value x, Value filter, const Ints& pads) {
    return Values{
        Make(kConv, {x, filter}, {{kStride, Ints{1, 1}}, {kPadAmount, pads}, {kDilation, Ints{1, 1}}, {kGroup, 1}})};
  };
  const Kernels kernels = CheckGraphs(12, [&](Trial& t) {
    const Shape shape{t.Between(1, 2), t.Between(14, 20), t.Between(24, 37), t.Pick({17, 64, 67})};
    const Value filter = Centered(t, {3, 3, shape[3], t.Pick({5, 32, 70})}, true);
    return convolve(Centered(t, shape, false), filter, {t.Between(0, 2), t.Between(0, 2), t.Between(0, 2), 1});
  });
  EXPECT_TRUE(kernels.contains("int8_winograd"));
  for (const auto& [weight, channels] : {std::pair(227, 64), {-227, 64}, {228, 64}, {127, 116}}) {
    const Kernels extreme = CheckGraphs(2, [&, weight = weight, channels = channels](Trial& t) {
      std::vector<double> pixels(28 * 28 * channels, 255);
      for (int64_t i = 0; i < 14 * 28; ++i) std::fill_n(&pixels[i * channels], channels, t.Chance() ? 0 : 255);
      const Value x = Cast(t.InputOf({DType::kUInt8, {1, 28, 28, channels}}, pixels), DType::kInt32);
      return convolve(x, Full(t.graph, {DType::kInt32, {3, 3, channels, 2}}, weight), {1, 1, 1, 1});
    });
    EXPECT_EQ(extreme.contains("int8_winograd"), std::abs(weight) == 227);
  }
}

TEST(IntegerMatMuls, WeightsTooLargeForBytesAreLeftAlone) {
  const auto kernels = CheckGraphs(4, [](Trial& t) -> Values {
    return {Cast(MatMul(Centered(t, {3, 20}, false), t.Weights({DType::kInt32, {20, 9}})), DType::kFloat32)};
  });
  EXPECT_FALSE(kernels.contains("int8_matmul"));
}

TEST(IntegerMatMuls, DynamicQuantization) {
  const auto kernels = CheckGraphs(30, [](Trial& t) -> Values {
    const Value x = t.Input(Shape{1, 8, 6, 20}) + t.Pick({0.0, 0.5, 2.0});
    const Value low = Min(Reduce(kReduceMin, x, Iota(0, 4), false), 0),
                high = Max(Reduce(kReduceMax, x, Iota(0, 4), false), 0);
    const Value scale = (high - low) / 255, zero_point = Round(Clip(-low / scale, 0, 255));
    const Value steps = Cast(Min(Max(Round(x / scale), -zero_point), 255 - zero_point), DType::kInt32);
    Values results;
    for (Value sums : {Convolved(t, steps, true), MatMul(steps, Centered(t, {20, 33}, true))}) {
      const Shape columns{sums.dim(-1)};
      results.push_back(Cast(sums, DType::kFloat32) * (scale * t.Weights(columns)) + t.Weights(columns));
    }
    return results;
  });
  EXPECT_TRUE(kernels.contains("int8_conv") && kernels.contains("int8_depthwise") && kernels.contains("int8_matmul"));
}

}  // namespace
}  // namespace hb::cpu
