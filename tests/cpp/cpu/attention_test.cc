#include <cmath>

#include "cpu/trial.h"

namespace hb::cpu {
namespace {

constexpr Tolerance kAttentionSums{.of_largest = 1e-5, .absolute = 2e-6};

// [batch, heads, positions, features], as a projection leaves it.
Value Heads(Trial& t, int64_t batch, int64_t heads, int64_t positions, int64_t features) {
  return Transpose(Reshape(t.Input(Shape{batch, positions, heads * features}, 2), {batch, positions, heads, features}),
                   {0, 2, 1, 3});
}

Value Repeated(Value x, int64_t repeats) {
  return Reshape(Tile(Unsqueeze(x, 2), {1, 1, repeats, 1, 1}), With(x.shape(), 1, x.dim(1) * repeats));
}

Value RandomAttention(Trial& t) {
  const int64_t batch = t.Between(1, 2), heads = t.Between(1, 2), repeats = t.Pick({1, 1, 3});
  const int64_t queries = t.Pick({1, 1, 2, 7, 55}),
                keys = queries < 9 && t.Chance(3) ? t.Between(513, 1100) : t.Pick({1, 9, 64, 77});
  const int64_t depth = t.Pick({1, 16, 20}), width = t.Pick({1, 16, 32, 70});
  Value q = Heads(t, batch, heads * repeats, queries, depth),
        k = Repeated(Heads(t, batch, heads, keys, depth), repeats);
  if (t.Chance(3)) q = q * 0.5;
  Value scores = t.Chance() ? MatMul(q, k, false, true) : MatMul(q, Transpose(k, {0, 1, 3, 2}) * -0.7);
  if (t.Chance()) scores = scores / 3;
  if (t.Chance()) scores = scores + t.Input(Shape{batch, 1, t.Chance() ? 1 : queries, keys}, 5);
  if (t.Chance(3)) scores = Select(t.Input({DType::kBool, {queries, keys}}), scores, -INFINITY);
  Value weights = Softmax(scores, -1);
  if (t.Chance(3)) {
    weights = Select(Make(Op::kIsNan, {weights}), 0, weights);
  } else if (t.Chance(4)) {
    weights = weights * t.Input(Shape{heads * repeats, 1, 1});
  }
  const Value y = MatMul(weights, Repeated(Heads(t, batch, heads, keys, width), repeats));
  return Reshape(Transpose(y, {0, 2, 1, 3}), {batch, queries, heads * repeats * width});
}

TEST(Attention, InAnyDecomposition) {
  const auto kernels = CheckGraphs(
      200, [](Trial& t) -> Values { return {RandomAttention(t)}; }, kAttentionSums);
  EXPECT_TRUE(kernels.contains("attention"));
  EXPECT_FALSE(kernels.contains("softmax"));
}

TEST(Attention, SurvivesABlockOfKeysThatIsAllMasked) {
  CheckGraphs(
      2,
      [](Trial& t) -> Values {
        std::vector<double> mask(1200, 0);
        std::fill_n(mask.begin(), 700, t.Chance() ? -INFINITY : -3.4e38);
        const Value scores = MatMul(Heads(t, 1, 2, 5, 8), Heads(t, 1, 2, 1200, 8), false, true);
        return {MatMul(Softmax(scores + t.InputOf({DType::kFloat32, {1200}}, mask), -1), Heads(t, 1, 2, 1200, 8))};
      },
      kAttentionSums);
}

TEST(Attention, MovesNoHeads) {
  Trial t(0);
  const Value scores = MatMul(Heads(t, 2, 6, 9, 16), Repeated(Heads(t, 2, 2, 9, 16), 3), false, true) * 0.25;
  const Value y = MatMul(Softmax(scores + t.Input(Shape{9, 9}), -1), Repeated(Heads(t, 2, 2, 9, 16), 3));
  t.graph.outputs = {MatMul(Reshape(Transpose(y, {0, 2, 1, 3}), {2, 9, 96}), t.Weights(Shape{96, 4}))};
  EXPECT_EQ(KernelsOf(t), "attention matmul");
}

}  // namespace
}  // namespace hb::cpu
