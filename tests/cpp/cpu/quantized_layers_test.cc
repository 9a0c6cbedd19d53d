#include "cpu/quantized.h"

namespace hb::cpu {
namespace {

using enum Op;
using enum AttrKey;

// A random input image. It may come as planes, as a model's input does.
Value InputImage(Trial& t, DType dtype, int64_t channels, int64_t least) {
  const bool is_line = t.Chance(8);
  const Shape shape{t.Between(1, 2), least + t.Between(0, is_line ? 0 : 9),
                    least + t.Between(0, is_line && channels < 20 ? 600 : 9), channels};
  if (t.Chance(4)) return Transpose(QuantizedInput(t, dtype, Permute(shape, kToChannelsFirst)), kToChannelsLast);
  if (t.Chance(5)) return Slice(QuantizedInput(t, dtype, With(shape, 3, channels + 3)), 3, 1, channels + 1);
  return QuantizedInput(t, dtype, shape);
}

Attrs Sliding(Trial& t, int64_t most_padding) {
  const auto pad = [&, is_padded = !t.Chance(3)] { return is_padded ? t.Between(0, most_padding) : 0; };
  return {{kStride, Ints{t.Pick({1, 1, 2}), t.Pick({1, 1, 2, 3})}}, {kPadAmount, Ints{pad(), pad(), pad(), pad()}}};
}

Values WithBias(Trial& t, Values inputs, int64_t columns) {
  if (t.Chance(4)) return inputs;
  const TensorType stored({DType::kInt32, PerTensor(1e-4f, 0)}, {columns});
  inputs.push_back(t.Chance(3) ? t.Weights(Shape{columns}, 3) : t.Weights(stored));
  return inputs;
}

Value RandomConv(Trial& t, int64_t groups, int64_t inputs, int64_t outputs, bool may_be_live) {
  const int64_t side = t.Pick({1, 3, 3, 0});
  const Shape shape{side ? side : t.Between(1, 5), side ? side : t.Between(1, 5), inputs, groups * outputs};
  const Ints dilation{t.Pick({1, 1, 1, 2}), t.Pick({1, 1, 1, 2})};
  const Value x =
      InputImage(t, AnyQuantizedType(t), groups * inputs, std::max(shape[0] * dilation[0], shape[1] * dilation[1]));
  const Value filter =
      may_be_live && t.Chance(6) ? QuantizedInput(t, AnyByte(t), shape) : QuantizedWeights(t, shape, 3);
  const Attrs attrs = Sliding(t, side == 1 ? 1 : 3).With({kDilation, dilation}).With({kGroup, groups});
  const Values operands = WithBias(t, {x, filter}, shape[3]);
  return Calibrated(t, t.Chance(5) ? AnyQuantizedType(t) : x.dtype(), kConv, operands, attrs);
}

Value DenseConv(Trial& t) {
  const int64_t groups = t.Pick({1, 1, 1, 3}), inputs = t.Pick({1, 3, 3, 4, 8, 18});
  return RandomConv(t, groups, inputs, groups > 1 ? t.Pick({2, 17}) : t.Pick({2, 16, 24, 40, 70}), true);
}

Value DepthwiseConv(Trial& t) { return RandomConv(t, t.Pick({2, 16, 24, 37, 96, 200}), 1, 1, false); }

Value WeightedProduct(Trial& t) {
  const int64_t rows = t.Pick({1, 5, 13, 50, 110}), depth = rows > 13 ? t.Pick({7, 32, 70}) : t.Pick({1, 64, 70, 1030});
  const int64_t columns = t.Pick({1, 9, 48, 64, 130});
  const bool swaps_left = t.Chance(5), swaps_right = t.Chance(3);
  const Value a =
      QuantizedInput(t, AnyQuantizedType(t), swaps_left ? Shape{depth, rows} : Shape{t.Between(1, 2), rows, depth});
  const Shape shape = swaps_right ? Shape{columns, depth} : Shape{depth, columns};
  const Value b = t.Chance(5) ? QuantizedInput(t, AnyByte(t), shape) : QuantizedWeights(t, shape, swaps_right ? 0 : 1);
  return Calibrated(t, a.dtype(), kMatMul, WithBias(t, {a, b}, columns),
                    {{kTransposeA, swaps_left}, {kTransposeB, swaps_right}});
}

Value BatchedProduct(Trial& t) {
  const int64_t rows = t.Pick({1, 7, 53}), depth = t.Pick({1, 16, 45, 64}), columns = t.Pick({1, 20, 67});
  const bool swaps_left = t.Chance(4), swaps_right = t.Chance();
  const Value a = QuantizedInput(t, AnyQuantizedType(t),
                                 Join({t.Between(1, 2), 1}, swaps_left ? Shape{depth, rows} : Shape{rows, depth}));
  const Value b =
      QuantizedInput(t, AnyQuantizedType(t), swaps_right ? Shape{3, columns, depth} : Shape{3, depth, columns});
  return Calibrated(t, a.dtype(), kMatMul, {a, b}, {{kTransposeA, swaps_left}, {kTransposeB, swaps_right}});
}

Value RandomPool(Trial& t) {
  const Value x = InputImage(t, AnyQuantizedType(t), t.Pick({1, 5, 64, 70, 270}), 4);
  const Attrs attrs =
      Sliding(t, 1).With({kFilterSize, t.Chance() ? Ints{3, 3} : Ints{t.Between(2, 4), t.Between(2, 4)}});
  if (t.Chance(3)) return Make(kMaxPool, {x}, attrs);
  if (t.Chance()) return Calibrated(t, x.dtype(), kAvgPool, {x}, attrs.With({kCountPad, t.Chance()}));
  return Calibrated(t, x.dtype(), kReduceMean, {x}, {{kAxes, Ints{1, 2}}, {kKeepDims, t.Chance()}});
}

Value RandomRowwise(Trial& t) {
  const Value x = QuantizedInput(t, AnyQuantizedType(t), {t.Between(1, 30), t.Pick({3, 64, 77, 400})});
  if (t.Chance(3)) return Calibrated(t, x.dtype(), kSoftmax, {x}, {{kAxis, 1}});
  const Value gamma = t.Weights({RandomElement(t, DType::kUInt8), {x.dim(1)}});
  const Value beta = t.Weights({{DType::kInt32, PerTensor(1e-5f, 0)}, {x.dim(1)}});
  return Calibrated(t, x.dtype(), t.Chance() ? kLayerNorm : kRmsNorm, {x, gamma, beta},
                    {{kAxes, Ints{1}}, {kEpsilon, 1e-5}});
}

Kernels CheckLayers(int seeds, Value (*layer)(Trial&)) {
  return Computing(CheckGraphs(seeds, [&](Trial& t) { return Values{layer(t)}; }));
}

TEST(IntegerLayers, Convolution) {
  Kernels kernels = CheckLayers(150, DenseConv);
  kernels.erase("int8_winograd");
  EXPECT_EQ(kernels, (Kernels{"int8_conv", "int16_conv"}));
}

TEST(IntegerLayers, Depthwise) {
  EXPECT_EQ(CheckLayers(100, DepthwiseConv), (Kernels{"int8_depthwise", "int16_depthwise"}));
}

TEST(IntegerLayers, MatMulWithWeights) {
  EXPECT_EQ(CheckLayers(120, WeightedProduct), (Kernels{"int8_matmul", "int16_matmul"}));
}

TEST(IntegerLayers, BatchMatMul) {
  EXPECT_EQ(CheckLayers(100, BatchedProduct), (Kernels{"int8_matmul", "int16_matmul"}));
}

TEST(IntegerLayers, Pooling) {
  EXPECT_EQ(CheckLayers(80, RandomPool),
            (Kernels{"int8_max_pool", "int16_max_pool", "int8_average_pool", "int16_average_pool"}));
}

TEST(IntegerLayers, SoftmaxAndNorms) {
  EXPECT_EQ(CheckLayers(60, RandomRowwise), (Kernels{"int8_softmax", "int16_softmax", "int8_norm", "int16_norm"}));
}

// The values that saturate vpmaddubsw and overflow a 32-bit sum of 16-bit products, at the greatest depth and past it.
TEST(IntegerLayers, ExtremeSumsAreExact) {
  const auto kernels = CheckGraphs(40, [](Trial& t) -> Values {
    const int64_t depth = t.Pick({600, 32768, 32768, 40000});
    const auto extreme = [&](DType dtype, const Shape& shape) {
      const bool is_high = t.Chance();
      const auto zero_point = static_cast<int32_t>(is_high ? Lowest(dtype) : Highest(dtype));
      const TensorType type({dtype, PerTensor(1.f / 256, t.Chance(4) ? 1 : zero_point)}, shape);
      return std::pair(type, std::vector<double>(type.count(), is_high ? Highest(dtype) : Lowest(dtype)));
    };
    const auto [left, left_values] = extreme(AnyQuantizedType(t), {1, depth});
    const auto [right, right_values] = extreme(AnyByte(t), {depth, 2});
    const DType result = depth > 32768 ? DType::kUInt8 : DType::kUInt16;
    const Value product =
        Calibrated(t, result, kMatMul, {t.InputOf(left, left_values), Tensor(t.graph, right, right_values)});
    const Element roomy{result, PerTensor(product.quant()->scale() * 1.5f, product.quant()->zero_point())};
    return {Make(kMatMul, product->inputs, {}, roomy)};
  });
  EXPECT_TRUE(kernels.contains("int8_matmul") && kernels.contains("int16_matmul"));
}

TEST(IntegerLayers, EpiloguesKeepEveryRounding) {
  CheckFusions(180, [](Trial& t) {
    return RandomEpilogue(
        t, t.Pick({DenseConv, DepthwiseConv, WeightedProduct, BatchedProduct, RandomPool, RandomRowwise})(t));
  });
}

TEST(IntegerLayers, AttentionKeepsEveryRounding) {
  const auto kernels = CheckFusions(60, [](Trial& t) {
    const DType dtype = AnyQuantizedType(t);
    const int64_t queries = t.Pick({1, 9, 55}), keys = t.Pick({1, 30, 70}), depth = t.Pick({5, 32});
    const auto heads = [&](int64_t positions) {
      return Transpose(QuantizedInput(t, t.Chance(4) ? AnyByte(t) : dtype, {2, positions, 2, depth}), {0, 2, 1, 3});
    };
    Value scores = Calibrated(t, dtype, kMatMul, {heads(queries), heads(keys)}, {{kTransposeB, true}});
    if (t.Chance())
      scores = Calibrated(t, dtype, kDiv, {scores, Tensor(t.graph, {{dtype, PerTensor(0.1f, 0)}, {}}, {57})});
    if (t.Chance())
      scores = Calibrated(t, dtype, kAdd, {scores, QuantizedInput(t, dtype, {2, 1, t.Chance() ? 1 : queries, keys})});
    Value weights = Calibrated(t, dtype, kSoftmax, {scores}, {{kAxis, 3}});
    if (t.Chance(4)) weights = Calibrated(t, AnyQuantizedType(t), kConvert, {weights});
    return Transpose(Calibrated(t, dtype, kMatMul, {weights, heads(keys)}), {0, 2, 1, 3});
  });
  EXPECT_EQ(Computing(kernels), (Kernels{"int8_attention", "int16_attention"}));
}

TEST(IntegerLayers, ResidualsActivationsAndConcatenationCostNoStep) {
  Trial t(1);
  const Attrs attrs{{kStride, Ints{1, 1}}, {kPadAmount, Ints{0, 0, 0, 0}}, {kDilation, Ints{1, 1}}, {kGroup, 1}};
  const Value x = QuantizedInput(t, DType::kUInt8, {1, 5, 5, 8});
  const auto conv = [&] {
    return Calibrated(t, DType::kUInt8, kConv, {x, QuantizedWeights(t, {1, 1, 8, 8}, 3)}, attrs);
  };
  const Value left = Calibrated(t, DType::kUInt8, kAdd, {conv(), x}),
              right = Calibrated(t, DType::kUInt8, kSigmoid, {conv()});
  t.graph.outputs = {Calibrated(t, DType::kUInt8, kConcat, {left, right}, {{kAxis, 3}})};
  EXPECT_EQ(KernelsOf(t), "int8_conv int8_conv");
}

}  // namespace
}  // namespace hb::cpu
