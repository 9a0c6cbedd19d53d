#include "opencl/trial.h"

namespace hb::opencl {
namespace {

using enum AttrKey;
using enum DType;

// For every other seed, the rows are long enough for a whole work-group.
Shape Rows(ClTrial& t, int seed) { return {t.Pick(1, 3), t.Pick(1, 4), seed % 2 ? t.Pick(130, 400) : t.Pick(1, 40)}; }

TEST_P(EachStyle, SoftmaxAndLayerNorm) {
  for (int seed = 0; seed < 8; ++seed) {
    ClTrial t(seed);
    Value x = t.Scrambled({kFloat32, Rows(t, seed)}, 90, 110);
    const Ints axes = Iota(t.Pick(1, 2), 3);
    const Shape width = Part(x.shape(), axes[0]);
    t.Check(engine(),
            {Softmax(x, seed % 4 ? 2 : 1),
             Make(Op::kLayerNorm, {x, t.Weight(width), t.Weight(width)}, {{kAxes, axes}, {kEpsilon, 1e-5}})},
            1e-4);
  }
}

TEST(OpenCl, LogSoftmaxAndRmsNormOnFp16) {
  ClTrial t(1);
  Value x = t.Input({kFloat16, {3, 37}}, -300, 300);
  t.Check(TestEngine(Style::kNative),
          {Make(Op::kLogSoftmax, {x}, {{kAxis, 1}}),
           Make(Op::kRmsNorm, {x, t.Weight({kFloat16, {37}})}, {{kAxes, Ints{1}}, {kEpsilon, 1e-5}})});
}

TEST_P(EachStyle, MeansOverAnyAxes) {
  for (int seed = 0; seed < 24; ++seed) {
    ClTrial t(seed);
    Value x = t.Scrambled({kFloat32, Permute(Join(Rows(t, seed), {t.Pick(1, 6)}), t.PickPermutation(4))});
    Ints axes = Part(t.PickPermutation(4), t.Pick(0, 3));
    std::sort(axes.begin(), axes.end());
    t.Check(engine(), {Reduce(Op::kReduceMean, x, axes, seed % 3 == 0)});
  }
}

TEST(OpenCl, ReductionsKeepNanAndWrap) {
  ClTrial t(1);
  Value real = t.Given({kFloat32, {3, 3}}, {1, NAN, 3, -INFINITY, -INFINITY, -INFINITY, 7, 9, 8});
  t.Check(TestEngine(Style::kNative),
          {Reduce(Op::kReduceMax, real, {1}), Reduce(Op::kReduceMin, t.Input({kInt64, {3, 21}}, -1e15, 1e15), {0}),
           Reduce(Op::kReduceProd, t.Input({kInt8, {3, 5}}, -99, 99), {1}),
           Reduce(Op::kReduceMean, t.Input({kInt32, {4, 30}}, -2e9, 1e9), {1})});
}

TEST_P(EachStyle, ArgMaxTakesTheFirstOfEquals) {
  for (int seed = 0; seed < 8; ++seed) {
    ClTrial t(seed);
    Value x = t.Scrambled({kInt32, Rows(t, seed)}, -20, 20);
    t.Check(engine(), {Make(Op::kArgMax, {x}, {{kAxis, seed < 4 ? 2 : t.Pick(0, 1)}, {kKeepDims, seed % 3 == 0}})});
  }
}

TEST(OpenCl, RunningSums) {
  for (int seed = 0; seed < 12; ++seed) {
    ClTrial t(seed);
    Value x = t.Scrambled({kInt64, t.PickShape(3, 7)}, -1e12, 1e12);
    t.Check(TestEngine(Style::kNative),
            {Make(Op::kCumSum, {x}, {{kAxis, seed % 3}, {kExclusive, seed % 2}, {kReverse, seed / 6}})});
  }
}

TEST(OpenCl, TopKSortsOnce) {
  for (int seed = 0; seed < 12; ++seed) {
    ClTrial t(seed);
    std::vector<double> values(3 * t.Pick(1, 60));
    for (double& value : values) value = t.Pick(0, 9) == 0 ? NAN : t.Pick(-9, 9);
    Value x = t.Given({kFloat32, {3, std::ssize(values) / 3}}, values);
    const Attrs k{{kK, t.Pick(1, x.dim(1))}};
    EXPECT_EQ(t.Check(TestEngine(Style::kNative), {Make(Op::kTopK, {x}, k), Make(Op::kTopKIndices, {x}, k)}),
              (KernelList{"top_k", "index"}));
  }
}

}  // namespace
}  // namespace hb::opencl
