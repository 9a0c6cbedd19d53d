// Quantized forms of floats, and the primitives that only a chip without floats is given.
#include "passes/htp/integer_form.h"

#include "passes/before_after.h"

namespace hb {
namespace {

Value RealBytes(Sample& s, const Shape& shape) { return Dequantize(s.Input({Bytes(0.02F, 100), shape})); }

TEST(IntegerForm, HasNoFloatsAndStaysWithinALevel) {
  using Build = Value (*)(Sample&);
  for (const Build build : std::initializer_list<Build>{
           [](Sample& s) {
             return RealBytes(s, {9, 8}) * s.Weights(Shape{8}) - s.Weights(Shape{8});
           },
           [](Sample& s) {
             return s.Weights(Shape{8}) - RealBytes(s, {9, 8}) * -0.7;
           },
           [](Sample& s) { return Clip(RealBytes(s, {99}) * 40 + 0.5, -1, 1); },
           [](Sample& s) { return Erf(RealBytes(s, {99})); },
           [](Sample& s) { return RealBytes(s, {99}) / Sqrt(Abs(RealBytes(s, {99})) + 1); },
           [](Sample& s) {
             return s.Linear(RealBytes(s, {5, 16}), 6);
           },
           [](Sample& s) {
             return PadAxis(Concat({RealBytes(s, {9}), RealBytes(s, {9}) * 0.5}, 0), 0, 1, 1, -2.5);
           },
       }) {
    Sample s;
    Value real = build(s);
    ExpectSameAfter(s, Quantize(real, Bytes(0.025F)), 1, [&](Graph& graph) {
      Value form = IntegerForm(real, Bytes(0.025F));
      ASSERT_TRUE(form) << ToString(graph);
      graph.outputs = {form};
    });
    for (Value node : s.graph.Order()) EXPECT_TRUE(node.quant() || node.is_constant()) << ToString(s.graph);
  }
}

TEST(IntegerForm, IsNullWithoutABoundOnTheRangeOrTheError) {
  Sample s;
  Value x = RealBytes(s, {9});
  for (Value real : {x + s.Input(Shape{9}), 1 / x, Log(x), (x * 1e4 + Tanh(x)) - x * 1e4, Floor(x * 0.3)}) {
    EXPECT_FALSE(IntegerForm(real, Bytes(0.01F))) << Signature(real);
  }
}

TEST(IntegerForm, GridSampleReadsAroundThePlace) {
  Graph graph;
  Value image = Tensor(graph, {DType::kFloat32, {1, 2, 2, 1}}, {1, 2, 3, 4});
  Value grid = Tensor(graph, {DType::kFloat32, {1, 1, 3, 2}}, {0, 0, 0.4, -1, 2, 1});
  const auto sample = [&](SampleMode mode, SamplePadding padding) {
    const Attrs attrs{
        {AttrKey::kAlignCorners, true}, {AttrKey::kMode, int{mode}}, {AttrKey::kPaddingMode, int{padding}}};
    return ReadDoubles(Make(Op::kGridSample, {image, grid}, attrs));
  };
  EXPECT_NEAR(sample(kSampleLinear, kSampleZeros)[1], 1.7, 1e-6);
  EXPECT_EQ(sample(kSampleLinear, kSampleZeros)[2], 2);
  EXPECT_EQ(sample(kSampleLinear, kSampleBorder)[2], 4);
  EXPECT_EQ(sample(kSampleLinear, kSampleReflection)[2], 3.5);
  EXPECT_EQ(sample(kSampleNearest, kSampleZeros), (std::vector<double>{1, 2, 0}));
}

}  // namespace
}  // namespace hb
