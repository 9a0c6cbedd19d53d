#include "backends/opencl/schedule.h"
#include "base/error.h"
#include "opencl/trial.h"

namespace hb::opencl {
namespace {

using enum AttrKey;
using enum DType;

Attrs ConvAttrs(ClTrial& t, int64_t groups) {
  return {{kStride, t.PickShape(2, 2)},
          {kPadAmount, Ints{t.Pick(0, 2), t.Pick(0, 2), t.Pick(0, 2), t.Pick(0, 2)}},
          {kDilation, t.PickShape(2, 2)},
          {kGroup, groups}};
}

Element PerColumn(ClTrial& t, int64_t columns, int axis) {
  auto quant = std::make_shared<Quant>(Quant{{}, {}, axis});
  for (int64_t i = 0; i < columns; ++i) {
    quant->scales.push_back(0.001F * t.Pick(1, 9));
    quant->zero_points.push_back(t.Pick(-5, 5));
  }
  return {kInt8, quant};
}

TEST_P(EachStyle, MatMulOfAnyLayoutAndBatch) {
  for (int seed = 0; seed < 30; ++seed) {
    ClTrial t(seed);
    const int64_t m = t.Pick(2, 20), n = seed % 3 ? t.Pick(17, 150) : t.Pick(1, 9), k = t.Pick(1, 30);
    const bool ta = t.Pick(0, 1), tb = t.Pick(0, 1);
    const Shape left = Join({t.Pick(1, 2), 1}, ta ? Shape{k, m} : Shape{m, k});
    const Shape right = Join({t.Pick(1, 3)}, tb ? Shape{n, k} : Shape{k, n});
    Value b = seed % 2 ? t.Weight(right) : t.Scrambled({kFloat32, right});
    Value y =
        Make(Op::kMatMul, {t.Scrambled({kFloat32, left}), b, t.Weight({n})}, {{kTransposeA, ta}, {kTransposeB, tb}});
    t.Check(engine(), {y});
  }
}

TEST_P(EachStyle, ConvolutionTakesItsResidualAndActivation) {
  for (int seed = 0; seed < 16; ++seed) {
    ClTrial t(seed);
    const int64_t groups = t.Pick(1, 3), depth = t.Pick(1, 6), outputs = groups * t.Pick(16, 70);
    Value x = t.Input({t.Pick(1, 2), t.Pick(6, 8), t.Pick(6, 8), groups * depth});
    Value y = Make(Op::kConv, {x, t.Weight(Join(t.PickShape(2, 3), {depth, outputs})), t.Weight({outputs})},
                   ConvAttrs(t, groups));
    EXPECT_EQ(t.Check(engine(), {Relu(y + t.Scrambled(y.type()))}), KernelList{"product"});
  }
}

TEST_P(EachStyle, DepthwiseAndPooling) {
  for (int seed = 0; seed < 12; ++seed) {
    ClTrial t(seed);
    const int64_t channels = t.Pick(1, 40);
    Value x = t.Scrambled({kFloat32, {t.Pick(1, 2), t.Pick(5, 8), t.Pick(5, 8), channels}});
    const Ints window = t.PickShape(2, 3);
    const Attrs pooling{{kFilterSize, window},
                        {kStride, t.PickShape(2, 3)},
                        {kPadAmount, Ints{t.Pick(0, 1), t.Pick(0, 1), t.Pick(0, 1), t.Pick(0, 1)}},
                        {kCountPad, seed % 2}};
    Value depthwise =
        Make(Op::kConv, {x, t.Weight(Join(window, {1, channels})), t.Weight({channels})}, ConvAttrs(t, channels));
    EXPECT_EQ(t.Check(engine(), {depthwise, Make(Op::kMaxPool, {x}, pooling), Make(Op::kAvgPool, {x}, pooling)}),
              KernelList(3, "window"));
  }
}

TEST_P(EachStyle, BlockQuantizedWeights) {
  for (int seed = 0; seed < 8; ++seed) {
    ClTrial t(seed);
    const int64_t bits = GetParam() == Style::kGpu ? 4 : 2, block = 8 * t.Pick(1, 4), k = t.Pick(1, 90),
                  n = t.Pick(16, 99);
    const int64_t blocks = CeilDiv(k, block);
    Value y = Make(Op::kBlockMatMul,
                   {t.Input({1, GetParam() == Style::kGpu ? 1 : t.Pick(2, 9), k}),
                    t.Weight({kUInt8, {n, blocks, block * bits / 8}}, 0, 255),
                    t.Weight({kFloat32, {n, blocks}}, 0, 0.1), t.Weight({kFloat32, {n, blocks}}, 0, 8), t.Weight({n})},
                   {{kBits, bits}, {kBlockSize, block}});
    EXPECT_EQ(t.Check(engine(), {y}), KernelList{"product"});
  }
}

TEST_P(EachStyle, AttentionIsOneKernel) {
  for (int seed = 0; seed < 8; ++seed) {
    ClTrial t(seed);
    const int64_t batch = t.Pick(1, 2), heads = t.Pick(1, 2), repeats = t.Pick(1, 3);
    const int64_t queries = t.Pick(8, 35), positions = t.Pick(10, 30);
    const auto shared = [&](int64_t features) {
      Value single =
          Reshape(t.Scrambled({kFloat32, {batch, heads, positions, features}}), {batch, heads, 1, positions, features});
      return Reshape(Tile(single, {1, 1, repeats, 1, 1}), {batch, heads * repeats, positions, features});
    };
    Value scores = MatMul(t.Scrambled({kFloat32, {batch, heads * repeats, queries, 6}}), shared(6), false, true) * 0.4;
    // The first block of keys is wholly masked.
    std::vector<double> mask(queries * positions);
    for (size_t i = 0; i < mask.size(); ++i) mask[i] = i % positions < 9 ? -INFINITY : t.Pick(-2, 2);
    Value y = MatMul(Softmax(scores + t.Given({kFloat32, {queries, positions}}, mask), -1), shared(5));
    EXPECT_EQ(t.Check(engine(), {y}), KernelList{"attention"});
  }
}

TEST(OpenCl, OnlySmallHeadsOfAttentionAreUnrolled) {
  const DeviceInfo gpu = TestDevice(Style::kGpu);
  for (const auto& [features, is_unrolled] : {std::pair<int64_t, bool>{8, true}, {65, false}, {256, false}}) {
    ClTrial t(1);
    const Value scores = MatMul(t.Input({9, features}), t.Input({10, features}), false, true) * 0.05;
    EXPECT_EQ(t.Check(TestEngine(Style::kGpu), {MatMul(Softmax(scores, -1), t.Input({10, features}))}),
              KernelList{"attention"});
    ClTarget target{ClDevice::Open(gpu), gpu};
    const Schedule schedule = MakeSchedule(t.graph, target);
    const std::string text =
        QueryText(Cl().GetProgramInfo, schedule.steps.at(0).program->program.get(), CL_PROGRAM_SOURCE);
    EXPECT_EQ(text.find("#define UNROLL_FEATURES") != std::string::npos, is_unrolled) << features;
  }
}

TEST(OpenCl, RefusesAttentionWithAWindow) {
  ClTrial t(1);
  const Value scores = MatMul(t.Input(Shape{9, 4}), t.Input(Shape{4, 9})), bound = IntTensor(t.graph, {}, {2});
  const Value result = MatMul(Make(Op::kWindowSoftmax, {scores, bound, bound}), t.Input(Shape{9, 4}));
  EXPECT_THROW(t.Compile(TestEngine(Style::kNative), {result}), Unsupported);
}

TEST(OpenCl, QuantizedConvolutionKeepsItsWeightsNarrow) {
  for (int seed = 0; seed < 6; ++seed) {
    ClTrial t(seed);
    const int64_t groups = t.Pick(1, 2), outputs = groups * t.Pick(16, 40);
    Value x = t.Input({{kUInt8, PerTensor(0.02F, 120)}, {1, 6, 7, 3 * groups}}, 0, 255);
    const Element weights = seed % 2 ? PerColumn(t, outputs, 3) : Element{kInt8, PerTensor(0.01F, 3)};
    Value bias = t.Weight({{kInt32, PerTensor(1e-3F, 0)}, {outputs}}, -999, 999);
    Value y = Make(Op::kConv, {x, t.Weight({weights, {3, 2, 3, outputs}}, -128, 127), bias}, ConvAttrs(t, groups),
                   Element{kUInt8, PerTensor(0.03F, 100)});
    EXPECT_EQ(t.Check(TestEngine(Style::kNative), {y}), (KernelList{"map", "product"}));
  }
}

TEST(OpenCl, IntegerMatMulsWrap) {
  ClTrial t(1);
  t.Check(TestEngine(Style::kNative),
          {MatMul(t.Input({kInt32, {5, 9}}, -1e9, 1e9), t.Input({kInt32, {9, 7}}, -1e9, 1e9))});
}

TEST(OpenCl, ConvolutionOfViewsWithALiveFilter) {
  ClTrial t(2);
  Value y =
      Make(Op::kConv, {t.Scrambled({kFloat32, {2, 6, 7, 4}}), t.Scrambled({kFloat32, {2, 3, 1, 8}})}, ConvAttrs(t, 4));
  t.Check(TestEngine(Style::kNative), {y});
}

TEST(OpenCl, BilinearResize) {
  for (int seed = 0; seed < 18; ++seed) {
    ClTrial t(seed);
    Value x = t.Scrambled({kFloat32, {2, t.Pick(1, 6), t.Pick(1, 6), t.Pick(1, 20)}});
    const Attrs attrs{{kShape, Shape{2, t.Pick(1, 9), t.Pick(1, 9), x.dim(3)}},
                      {kAlignCorners, seed % 3 == 1},
                      {kHalfPixel, seed % 3 == 2}};
    EXPECT_EQ(t.Check(TestEngine(Style::kNative), {Make(Op::kResizeBilinear, {x}, attrs)}), KernelList{"resize"});
  }
}

}  // namespace
}  // namespace hb::opencl
