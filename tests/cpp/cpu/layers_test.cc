// MatMuls, convolutions and poolings, with the epilogues that fuse into them.
#include "cpu/trial.h"

namespace hb::cpu {
namespace {

using enum AttrKey;
using Kernels = std::set<std::string>;

constexpr Tolerance kSums{.of_largest = 1e-5, .absolute = 2e-5};

Value FloatEpilogue(Trial& t, Value y) {
  if (t.Chance(3)) y = y + (t.Chance() ? t.Input(y.shape()) : Abs(t.Input(y.shape())));
  if (t.Chance()) y = t.Chance() ? Relu(y) : Clip(y, -0.5, 2);
  if (t.Chance(4)) y = t.Chance() ? Gelu(y) : y * Sigmoid(y);
  if (t.Chance(5)) y = y * t.Input(Shape{y.dim(-1)}) - t.Input(With(y.shape(), t.Between(0, y.rank() - 1), 1));
  return t.Chance(4) ? Concat({t.Input(With(y.shape(), y.rank() - 1, 3)), y}, -1) : y;
}

// A random operand of `shape`: a slice of a wider tensor, a tensor in another layout, or a plain one.
Value RandomView(Trial& t, const Shape& shape) {
  const int rank = static_cast<int>(shape.size());
  if (t.Chance(4)) return Slice(t.Input(With(shape, rank - 1, shape.back() + 5)), -1, 2, shape.back() + 2);
  if (!t.Chance(4)) return t.Input(shape);
  const Ints perm = t.RandomPerm(rank);
  return Transpose(t.Input(Permute(shape, Inverse(perm))), perm);
}

Shape Oriented(Shape leading, int64_t rows, int64_t columns, bool transposed) {
  return Join(std::move(leading), transposed ? Shape{columns, rows} : Shape{rows, columns});
}

Value Conv(Trial& t, Value x, const Shape& filter, int64_t stride, int64_t pad, int64_t groups = 1) {
  const double spread = 1 / std::sqrt(Product(filter, 0, 3));
  return Make(Op::kConv, {x, t.Weights(filter, spread), t.Weights(Shape{filter[3]})},
              {{kStride, Ints(2, stride)}, {kPadAmount, Ints(4, pad)}, {kDilation, Ints{1, 1}}, {kGroup, groups}});
}

Attrs RandomWindow(Trial& t, const Ints& taps) {
  Ints pads(4);
  for (int i = 0; i < 4; ++i) pads[i] = t.Between(0, taps[i / 2] - 1);
  return {{kStride, Ints{t.Between(1, 2), t.Between(1, 3)}}, {kPadAmount, pads}};
}

TEST(MatMul, WithConstantWeights) {
  const auto kernels = CheckGraphs(
      150,
      [](Trial& t) -> Values {
        const int64_t m = t.Between(1, t.Chance(8) ? 300 : 20), k = t.Between(1, t.Chance(4) ? 300 : 40),
                      n = t.Between(1, 150);
        const bool ta = t.Chance(4), tb = t.Chance();
        Values inputs{RandomView(t, Oriented(t.RandomShape(t.Between(0, 2), 2), m, k, ta)),
                      t.Weights(Oriented({}, k, n, tb), 0.3)};
        if (t.Chance()) inputs.push_back(t.Chance() ? t.Weights(Shape{n}) : t.Input(Shape{n}));
        return {FloatEpilogue(t, Make(Op::kMatMul, inputs, {{kTransposeA, ta}, {kTransposeB, tb}}))};
      },
      kSums);
  EXPECT_EQ(kernels, (Kernels{"copy", "elementwise", "matmul"}));
}

TEST(MatMul, WithWeightsThatAreExactInSixteenBits) {
  CheckGraphs(60,
              [](Trial& t) -> Values {
                const int64_t m = t.Pick({1, 3, 6, 7, 40}), k = t.Between(1, 300), n = t.Pick({64, 128});
                // Eight significant bits fit bfloat16, and eleven fit fp16. One weight that does not fit must keep all
                // wide.
                const int64_t steps = t.Pick({256, 2048});
                std::vector<double> values(k * n);
                for (double& value : values) value = static_cast<double>(t.Between(-steps, steps)) / steps;
                if (t.Chance(3)) values.back() = t.Pick({1 + 0x1p-12, 65536.0 + 64});
                const bool tb = t.Chance();
                const Value weights = Tensor(t.graph, {DType::kFloat32, Oriented({}, k, n, tb)}, values);
                return {FloatEpilogue(t, MatMul(t.Input(Shape{m, k}, 0.3), weights, false, tb))};
              },
              {.of_largest = 2e-6, .absolute = 5e-6});
}

TEST(MatMul, WithStripsThatThreadsCannotShareEvenly) {
  CheckGraphs(
      18,
      [](Trial& t) -> Values {
        const int64_t m = t.Between(24, 60), n = t.Between(7, 14) * 64 - t.Pick({0, 9});
        const Value y = MatMul(t.Input(Shape{m, 8}), t.Weights(Shape{8, n}));
        return {FloatEpilogue(t, y), MatMul(y, t.Weights(Shape{n, 5}, 0.1))};
      },
      kSums);
}

TEST(MatMul, GivesEqualColumnsTheSameBits) {
  CheckGraphs(40,
              [](Trial& t) -> Values {
                const int64_t m = t.Pick({1, 5, 14}), k = t.Between(50, 300), n = t.Between(2, 150);
                std::vector<double> values;
                while (std::ssize(values) < k * n) values.resize(values.size() + n, t.Between(-999, 999) / 999.0);
                const Value y = MatMul(t.Input(Shape{m, k}), Tensor(t.graph, {DType::kFloat32, {k, n}}, values));
                return {y - Slice(y, -1, 0, 1)};
              },
              {.of_largest = 0});
}

TEST(MatMul, OfBatchesThatBroadcast) {
  const auto kernels = CheckGraphs(
      150,
      [](Trial& t) -> Values {
        const int64_t m = t.Pick({1, 2, 7, 30}), k = t.Pick({1, 5, 64, 100}), n = t.Pick({1, 3, 16, 70, 130});
        const Shape batch = t.RandomShape(t.Between(0, 3), 3);
        const auto part = [&] {
          Shape leading = Part(batch, t.Between(0, batch.size()));
          for (int64_t& dim : leading) dim = t.Chance(4) ? 1 : dim;
          return leading;
        };
        const bool ta = t.Chance(), tb = t.Chance();
        Values inputs{RandomView(t, Oriented(part(), m, k, ta)), RandomView(t, Oriented(part(), k, n, tb))};
        if (t.Chance()) inputs.push_back(t.Weights(Shape{n}));
        const Value y = Make(Op::kMatMul, inputs, {{kTransposeA, ta}, {kTransposeB, tb}});
        return {Transpose(y, t.RandomPerm(y.rank()))};
      },
      kSums);
  EXPECT_EQ(kernels, (Kernels{"batch_matmul", "copy"}));
}

TEST(Conv, OfAnyGeometry) {
  const auto kernels = CheckGraphs(
      300,
      [](Trial& t) -> Values {
        const bool depthwise = t.Chance(3);
        const int64_t groups = depthwise ? t.Between(2, 40) : t.Pick({1, 1, 1, 2, 3});
        const int64_t depth = depthwise ? 1 : t.Pick({1, 3, 8, 20}),
                      outputs = groups * (depthwise ? 1 : t.Pick({1, 5, 16, 70}));
        const Ints taps = t.Chance() ? Ints(2, t.Pick({1, 3, 3})) : Ints{t.Between(1, 4), t.Between(1, 5)};
        const Ints dilation{t.Pick({1, 1, 2}), t.Pick({1, 1, 1, 3})};
        const Shape image{t.Between(1, 2), (taps[0] - 1) * dilation[0] + t.Between(1, 8),
                          (taps[1] - 1) * dilation[1] + t.Between(1, 24), groups * depth};
        const Shape filter{taps[0], taps[1], depth, outputs};
        Values inputs{RandomView(t, image), t.Chance(6) ? t.Input(filter, 0.3) : t.Weights(filter, 0.3)};
        if (t.Chance()) inputs.push_back(t.Weights(Shape{outputs}));
        return {FloatEpilogue(
            t, Make(Op::kConv, inputs, RandomWindow(t, taps).With({kDilation, dilation}).With({kGroup, groups})))};
      },
      kSums);
  EXPECT_TRUE(kernels.contains("conv") && kernels.contains("depthwise") && !kernels.contains("reference"));
}

TEST(Conv, DepthwiseWithWideFilters) {
  const auto kernels = CheckGraphs(
      60,
      [](Trial& t) -> Values {
        const bool is_sequence = t.Chance(5);
        const int64_t channels = is_sequence ? 610 : t.Between(2, 40);
        const Ints taps{is_sequence ? 1 : t.Pick({3, 5, 7}), t.Pick({3, 5, 5, 7})};
        const Value x = RandomView(t, {1, is_sequence ? 1 : taps[0] + t.Between(0, 3),
                                       taps[1] + (is_sequence ? t.Between(60, 150) : t.Between(0, 45)), channels});
        return {
            FloatEpilogue(t, Make(Op::kConv, {x, t.Weights(Join(taps, {1, channels}), 0.3), t.Weights(Shape{channels})},
                                  RandomWindow(t, taps).With({kDilation, Ints{1, 1}}).With({kGroup, channels})))};
      },
      kSums);
  EXPECT_TRUE(kernels.contains("depthwise"));
}

TEST(Conv, WithFewOutputs) {
  CheckGraphs(
      80,
      [](Trial& t) -> Values {
        const int64_t groups = t.Pick({1, 1, 2}), depth = t.Pick({6, 17, 32, 75}), outputs = groups * t.Between(1, 4);
        const Ints taps{t.Between(1, 3), t.Between(1, 7)};
        const Value x =
            RandomView(t, {t.Between(1, 2), taps[0] + t.Between(0, 3), taps[1] + t.Between(0, 9), groups * depth});
        const Shape filter = Join(taps, {depth, outputs});
        const Attrs attrs = RandomWindow(t, taps).With({kDilation, Ints{1, 1}}).With({kGroup, groups});
        const Value weights = t.Chance(5) ? t.Input(filter, 0.2) : t.Weights(filter, 0.2);
        return {FloatEpilogue(t, Make(Op::kConv, {x, weights, t.Weights(Shape{outputs})}, attrs))};
      },
      kSums);
}

TEST(Conv, InNarrowGroups) {
  const auto kernels = CheckGraphs(
      80,
      [](Trial& t) -> Values {
        const int64_t size = t.Pick({4, 8, 16}), groups = t.Between(2, 7), dilation = t.Pick({1, 1, 2});
        const Ints taps = t.Chance() ? Ints{3, 3} : Ints{t.Between(1, 3), t.Between(1, 5)};
        const Value x = RandomView(t, {t.Between(1, 2), taps[0] * dilation + t.Between(0, 3),
                                       taps[1] * dilation + t.Between(0, 20), groups * size});
        Values inputs{x, t.Weights(Join(taps, {size, groups * size}), 0.3)};
        if (t.Chance()) inputs.push_back(t.Weights(Shape{groups * size}));
        const Attrs attrs = RandomWindow(t, taps).With({kDilation, Ints(2, dilation)}).With({kGroup, groups});
        return {FloatEpilogue(t, Make(Op::kConv, inputs, attrs))};
      },
      kSums);
  EXPECT_TRUE(kernels.contains("narrow_groups") && !kernels.contains("conv"));
}

TEST(Conv, InTinyGroups) {
  const auto kernels = CheckGraphs(
      40,
      [](Trial& t) -> Values {
        const int64_t inputs = t.Between(1, 3), groups = t.Between(4, 20), outputs = groups * t.Between(1, 4);
        const Value x = RandomView(t, {t.Between(1, 2), t.Between(3, 6), t.Between(3, 12), groups * inputs});
        return {FloatEpilogue(t, Conv(t, x, {3, 3, inputs, outputs}, t.Between(1, 2), t.Between(0, 1), groups))};
      },
      kSums);
  EXPECT_TRUE(kernels.contains("depthwise") && !kernels.contains("conv"));
}

TEST(Conv, KeepsANanInItsGroup) {
  CheckGraphs(
      6,
      [](Trial& t) -> Values {
        const int64_t size = t.Pick({4, 8});
        std::vector<double> values(32, 1);
        values[t.Between(0, 31)] = NAN;
        return {Conv(t, t.InputOf({DType::kFloat32, {1, 1, 1, 32}}, values), {3, 3, size, 32}, 1, 1, 32 / size)};
      },
      kSums);
}

TEST(Conv, WithLargeDilations) {
  const auto kernels =
      CheckGraphs(24,
                  [](Trial& t) -> Values {
                    const int64_t dilation = t.Pick({2, 2, 3, 4, 9, 20}), channels = t.Between(40, 50);
                    const Value x = t.Input(Shape{t.Between(1, 2), t.Between(14, 17), t.Between(14, 17), channels});
                    const Attrs attrs{{kStride, Ints{1, 1}},
                                      {kPadAmount, Ints(4, dilation - t.Between(0, 1))},
                                      {kDilation, Ints(2, dilation)},
                                      {kGroup, 1}};
                    return {FloatEpilogue(
                        t, Make(Op::kConv, {x, t.Weights(Shape{3, 3, channels, t.Between(60, 70)}, 0.05)}, attrs))};
                  },
                  {.of_largest = 2e-5});
  EXPECT_TRUE(kernels.contains("conv") && kernels.contains("winograd4"));
}

TEST(Conv, TakesSubnormalWeightsAsZero) {
  for (const Shape& filter : {Shape{1, 1, 32, 32}, Shape{3, 3, 32, 32}, Shape{3, 3, 1, 32}, Shape{3, 3, 8, 32}}) {
    Trial t(0);
    const Attrs attrs{
        {kStride, Ints{1, 1}}, {kPadAmount, Ints(4, 0)}, {kDilation, Ints{1, 1}}, {kGroup, 32 / filter[2]}};
    t.graph.outputs = {Make(Op::kConv, {t.Input(Shape{1, 18, 18, 32}, 1e9), t.Weights(filter, 1e-38)}, attrs)};
    const Blob result = RunPlan(*MakeEngine(MachineFor(ChosenIsa()))->Compile(*Clone(t.graph)), t)[0];
    EXPECT_EQ(std::ranges::count(result.as<float>(), 0.f), t.graph.outputs[0].count());
  }
}

TEST(MatMul, KeepsASubnormalBiasThatGuardsALogarithm) {
  CheckGraphs(1, [](Trial& t) -> Values {
    const Value x = t.InputOf({DType::kFloat32, {1, 2}}, {0, 0}), guard = Full(t.graph, {DType::kFloat32, {3}}, 1e-44);
    return {Log(Make(Op::kMatMul, {x, t.Weights(Shape{2, 3}), guard}))};
  });
}

TEST(Conv, TransposedOfAnyGeometry) {
  CheckGraphs(
      40,
      [](Trial& t) -> Values {
        const Ints taps{t.Between(1, 4), t.Between(1, 6)};
        const int64_t groups = t.Pick({1, 1, 2}), outputs = groups * t.Pick({1, 3, 20});
        const Value x = t.Input(Shape{t.Between(1, 2), t.Between(4, 6), t.Between(6, 12), groups * 5});
        const Attrs attrs = RandomWindow(t, taps).With({kOutputPadding, Ints{0, 0}}).With({kGroup, groups});
        return {Make(Op::kTransposeConv, {x, t.Weights(Join(taps, {5, outputs})), t.Weights(Shape{outputs})}, attrs),
                Make(Op::kDepthToSpace, {Conv(t, x, {3, 3, groups * 5, 4 * outputs}, 1, 1)},
                     {{kBlockSize, Ints{2, 2}}, {kMode, int{kColumnRowDepth}}})};
      },
      kSums);
}

TEST(Conv, TransposedAlongASequenceMovesNothing) {
  Trial t(0);
  const Attrs attrs{{kStride, Ints{1, 4}}, {kPadAmount, Ints{0, 0, 2, 2}}, {kOutputPadding, Ints{0, 0}}, {kGroup, 1}};
  t.graph.outputs = {
      Relu(Make(Op::kTransposeConv, {t.Input(Shape{1, 1, 9, 16}), t.Weights(Shape{1, 8, 16, 8})}, attrs))};
  EXPECT_EQ(KernelsOf(t), "conv elementwise");
}

TEST(Conv, ByWinograd) {
  const auto kernels = CheckGraphs(
      30,
      [](Trial& t) -> Values {
        const int64_t side = t.Pick({7, 8, 13, 18}), channels = side < 9 ? t.Between(64, 100) : t.Between(24, 50);
        const Value x = RandomView(t, {t.Between(1, 2), side, side + t.Between(0, 1), channels});
        return {FloatEpilogue(t, Conv(t, x, {3, 3, channels, t.Between(60, 140)}, 1, t.Pick({0, 1, 1, 2})))};
      },
      {.of_largest = 2e-5});
  EXPECT_TRUE(kernels.contains("winograd2") && kernels.contains("winograd4"));
}

TEST(Pool, OfAnyGeometry) {
  const auto kernels = CheckGraphs(150, [](Trial& t) -> Values {
    const Ints taps = t.Chance() ? Ints{3, 3} : Ints{t.Between(1, 4), t.Between(1, 4)};
    const Value x =
        RandomView(t, {t.Between(1, 2), taps[0] + t.Between(0, 8), taps[1] + t.Between(0, 30), t.Between(1, 40)});
    const Attrs attrs = RandomWindow(t, taps).With({kFilterSize, taps});
    return {Make(Op::kMaxPool, {x}, attrs), Make(Op::kAvgPool, {x}, attrs.With({kCountPad, t.Chance()}))};
  });
  EXPECT_EQ(kernels, (Kernels{"average_pool", "copy", "max_pool"}));
}

TEST(Pool, WithLargeWindowsOrFewChannels) {
  CheckGraphs(60, [](Trial& t) -> Values {
    const Ints taps = t.Chance(3) ? Ints{3, 3} : Ints{t.Between(4, 7), t.Between(4, 9)};
    const Value x =
        t.Input(Shape{t.Between(1, 2), taps[0] + t.Between(0, 4), taps[1] + t.Between(0, 40), t.Pick({1, 2, 3, 20})});
    const Attrs attrs = RandomWindow(t, taps).With({kFilterSize, taps}).With({kStride, Ints{1, 1}});
    return {Make(Op::kMaxPool, {x}, attrs), Make(Op::kAvgPool, {x}, attrs.With({kCountPad, t.Chance()}))};
  });
}

TEST(Conv, InChainsOfLayers) {
  const auto kernels = CheckGraphs(
      40,
      [](Trial& t) -> Values {
        const int64_t channels = t.Pick({3, 8, 24}), wide = t.Pick({16, 72, 96}), stride = t.Between(1, 2),
                      taps = t.Pick({3, 3, 5});
        const Value x = RandomView(t, {t.Between(1, 2), t.Between(5, 40), t.Between(5, 30), channels});
        Value y = Clip(t.Chance() ? Conv(t, x, {1, 1, channels, wide}, 1, 0)
                                  : Conv(t, x, {3, 3, channels, wide}, t.Between(1, 2), 1),
                       0, 6);
        if (t.Chance(3)) {
          y = Make(Op::kMaxPool, {y}, RandomWindow(t, {3, 3}).With({kFilterSize, Ints{3, 3}}));
        } else {
          y = Make(Op::kHardSwish, {Conv(t, y, {taps, taps, 1, wide}, stride, taps / 2, wide)});
        }
        if (t.Chance(4)) return {y};
        y = Conv(t, y, {1, 1, wide, channels}, 1, 0);
        return {y.shape() == x.shape() ? y + x : FloatEpilogue(t, y)};
      },
      kSums);
  EXPECT_TRUE(kernels.contains("chain"));
}

TEST(Conv, TakesItsEpilogueAndWritesIntoAConcat) {
  Trial t(0);
  const Value x = t.Input(Shape{1, 6, 6, 16});
  t.graph.outputs = {Concat({Relu(Conv(t, x, {1, 1, 16, 16}, 1, 0) + x), Gelu(Conv(t, x, {5, 5, 16, 8}, 1, 2))}, 3)};
  EXPECT_EQ(KernelsOf(t), "conv conv");
}

TEST(Conv, TransposedResizedAndNormalized) {
  CheckGraphs(
      10,
      [](Trial& t) -> Values {
        const Value x = t.Input(Shape{2, t.Between(2, 6), t.Between(2, 6), 6});
        const Shape larger{2, t.Between(1, 13), t.Between(1, 13), 6};
        const bool corners = t.Chance();
        return {Make(Op::kTransposeConv, {x, t.Weights(Shape{3, 3, 6, 4})},
                     {{kStride, Ints{2, 2}}, {kPadAmount, Ints(4, 1)}, {kOutputPadding, Ints{1, 0}}, {kGroup, 1}}),
                Make(Op::kResizeBilinear, {x},
                     {{kShape, larger}, {kAlignCorners, corners}, {kHalfPixel, !corners && t.Chance()}}),
                Make(Op::kInstanceNorm, {x, t.Weights(Shape{6}), t.Weights(Shape{6})}, {{kEpsilon, 1e-5}})};
      },
      kSums);
}

}  // namespace
}  // namespace hb::cpu
