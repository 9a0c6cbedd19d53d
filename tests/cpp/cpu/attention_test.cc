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

// The inputs `first` and `last` of a kWindowSoftmax, with one pair of bounds for each element of `shape`. The windows
// slide along the keys with their row. Some hang over an end of the keys, and some hold no key at all.
Values RandomBounds(Trial& t, const Shape& shape, int64_t keys) {
  const int64_t start = t.Between(-3, keys), length = t.Pick<int64_t>({1, 5, 300, keys});
  const bool scatters = t.Chance(3);
  std::vector<double> first(Product(shape)), last(first.size());
  for (size_t row = 0; row < first.size(); ++row) {
    last[row] = scatters ? t.Between(-3, keys + 3) : start + static_cast<int64_t>(row % 60);
    first[row] = last[row] + 1 - (t.Chance(8) ? t.Between(-2, 0) : length);
  }
  const TensorType type(DType::kInt32, shape);
  // A causal window has one lower bound for all rows.
  const Value lower = t.Chance(4) ? IntTensor(t.graph, {}, {0}) : t.InputOf(type, first);
  return {lower, t.InputOf(type, last)};
}

Value WindowSoftmaxOf(Value scores, const Values& bounds, int zero_if_hidden) {
  return Make(Op::kWindowSoftmax, {scores, bounds[0], bounds[1]}, {{AttrKey::kZeroIfHidden, zero_if_hidden}});
}

// The step takes up to 512 keys and 48 queries at a time, and packs nothing for one or two queries.
Values RandomWindowedAttention(Trial& t) {
  const int64_t queries = t.Pick({1, 2, 3, 7, 55}), keys = t.Chance() ? t.Between(513, 1600) : t.Pick({1, 9, 64, 77});
  const int64_t batch = t.Between(1, 2), repeats = queries > 9 ? 1 : t.Pick({1, 2}), heads = repeats;
  const int64_t depth = t.Pick({1, 8}), width = t.Pick({1, 8, 20});
  const Value q = Heads(t, batch, heads, queries, depth), k = Repeated(Heads(t, batch, 1, keys, depth), repeats);
  Value scores = MatMul(q, k, false, true) * 0.5;
  if (t.Chance(3)) scores = scores + t.Input(Shape{batch, 1, 1, keys}, 5);
  if (t.Chance(3)) scores = Select(t.Input({DType::kBool, {queries, keys}}), scores, -INFINITY);
  const Shape rows = t.Pick<Shape>({{queries, 1}, {batch, 1, queries, 1}, {batch, heads, 1, 1}});
  const int zero_if_hidden = t.Chance();
  Value weights = WindowSoftmaxOf(scores, RandomBounds(t, rows, keys), zero_if_hidden);
  if (!zero_if_hidden && t.Chance(3)) weights = weights * t.Input(Shape{heads, 1, 1});
  return {MatMul(weights, Repeated(Heads(t, batch, 1, keys, width), repeats))};
}

TEST(Attention, WithAWindowOfKeysForEachQuery) {
  const auto kernels = CheckGraphs(200, RandomWindowedAttention, kAttentionSums);
  EXPECT_TRUE(kernels.contains("attention"));
  EXPECT_FALSE(kernels.contains("reference"));
}

TEST(Attention, WhenNoQuerySeesAKey) {
  // The windows lie before the keys, after them, end before they begin, or are as far out as an int32 goes.
  const std::pair<int64_t, int64_t> windows[] = {{-9, -1}, {1200, 1300}, {700, 600}, {INT32_MAX, INT32_MAX}};
  for (const auto& window : windows) {
    for (const int64_t queries : {1, 2, 5}) {
      for (const int zero_if_hidden : {0, 1}) {
        const auto build = [&](Trial& t) -> Values {
          const Value scores = MatMul(Heads(t, 1, 2, queries, 8), Heads(t, 1, 2, 1200, 8), false, true);
          const Values bounds{IntTensor(t.graph, {}, {window.first}), IntTensor(t.graph, {}, {window.second})};
          return {MatMul(WindowSoftmaxOf(scores, bounds, zero_if_hidden), Heads(t, 1, 2, 1200, 8))};
        };
        EXPECT_TRUE(CheckGraphs(1, build, {.of_largest = 0}).contains("attention"));
      }
    }
  }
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
