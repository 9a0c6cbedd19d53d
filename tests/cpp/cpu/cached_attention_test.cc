// kAttention: its reference kernel against the plain formula, and its step against the reference kernel.
#include <cmath>

#include "base/error.h"
#include "cpu/trial.h"
#include "ir/attention.h"

namespace hb::cpu {
namespace {

struct CacheCase {
  int64_t batch = 1, groups = 2, group_heads = 3, positions = 1, depth = 8, width = 8, rows = 20, added = 1;
};

Value IndexInput(Trial& t, const Shape& shape, const std::vector<double>& values) {
  return t.InputOf({DType::kInt32, shape}, values);
}

// An input that is declared with `capacity` along `axis`, but whose buffer ends after `shape`. `pick` may replace the
// element at each index.
Value ShortInput(Trial& t, const Shape& shape, int axis, int64_t capacity, auto pick) {
  std::vector<double> values(Product(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = pick(i, t.Between(-1000, 1000) / 1000.0);
  t.InputOf({DType::kFloat32, shape}, values);
  return t.graph.Input(static_cast<int>(t.inputs.size() - 1), {DType::kFloat32, With(shape, axis, capacity)});
}

// Heads as a layer leaves them, side by side in each position's row, or one after another.
Value HeadsInput(Trial& t, const Shape& shape) {
  if (t.Chance()) return t.Input(shape);
  return Transpose(t.Input(Shape{shape[0], shape[2], shape[1], shape[3]}), {0, 2, 1, 3});
}

// A decoder's attention: each sequence appends after its own length, and its unused rows hold NaN.
AttentionOperands CausalOperands(Trial& t, const CacheCase& c, int64_t window = INT32_MAX) {
  std::vector<double> starts, spans;
  for (int64_t b = 0; b < c.batch; ++b) {
    const int64_t start = b == 0 || c.added == 0 ? c.rows : t.Between(0, c.rows);
    starts.push_back(start);
    for (int64_t s = 0; s < c.positions; ++s) {
      const int64_t last = c.added == 0 ? c.rows - 1 : start + s;
      spans.insert(spans.end(), {static_cast<double>(last - window + 1), static_cast<double>(last)});
    }
  }
  const auto cache = [&](int64_t size) {
    return ShortInput(t, {c.batch, c.groups, c.rows, size}, 2, 65536, [&](int64_t i, double value) {
      return i / size % c.rows < starts[i / size / c.rows / c.groups] ? value : NAN;
    });
  };
  return {.queries = HeadsInput(t, {c.batch, c.groups * c.group_heads, c.positions, c.depth}),
          .cached_keys = cache(c.depth),
          .cached_values = cache(c.width),
          .extents = IndexInput(t, {2}, {static_cast<double>(c.rows), static_cast<double>(c.rows + c.added)}),
          .starts = IndexInput(t, {c.batch}, starts),
          .spans = IndexInput(t, {c.batch, c.positions, 2}, spans),
          .keys = c.added ? HeadsInput(t, {c.batch, c.groups, c.added, c.depth}) : Value(),
          .values = c.added ? HeadsInput(t, {c.batch, c.groups, c.added, c.width}) : Value(),
          .scale = 2 / std::sqrt(c.depth)};
}

Value RandomCachedAttention(Trial& t, CacheCase c) {
  c.added = t.Chance(4) ? 0 : c.positions;
  c.width = t.Chance(4) ? t.Between(1, 100) : c.depth;
  AttentionOperands operands = CausalOperands(t, c, t.Chance(3) ? t.Pick({1, 8, 150}) : INT32_MAX);
  if (t.Chance()) {
    const auto or_one = [&](int64_t size) { return t.Chance() ? size : 1; };
    const Shape shape{or_one(c.batch), or_one(c.groups * c.group_heads), or_one(c.positions), c.rows + c.added};
    const double mask = t.Pick<double>({-INFINITY, Lowest(DType::kFloat32)});
    const int64_t padding = t.Between(0, shape[3]);
    operands.bias = ShortInput(t, shape, 3, 4096, [&](int64_t i, double value) {
      return i % shape[3] < padding || t.Chance(9) ? mask : 3 * value;
    });
  }
  operands.softcap = t.Chance(4) ? 1.5 : 0;
  operands.zero_if_hidden = t.Chance();
  const Value result = CachedAttention(operands);
  return t.Chance() ? result : Transpose(result, {0, 2, 1, 3});
}

std::vector<float> FloatsOf(const Blob& blob) { return {blob.as<float>().begin(), blob.as<float>().end()}; }

TEST(CachedAttention, ReferenceIsThePlainFormula) {
  Trial t(1);
  const Value q = t.Input(Shape{2, 6, 3, 4}), bias = t.Input(Shape{2, 1, 3, 8});
  const Value old_keys = t.Input(Shape{2, 2, 5, 4}), old_values = t.Input(Shape{2, 2, 5, 7});
  const Value keys = t.Input(Shape{2, 2, 3, 4}), values = t.Input(Shape{2, 2, 3, 7});
  const Value spans = IndexInput(t, {2, 3, 2}, {1, 5, 2, 6, 3, 7, 1, 5, 2, 6, 3, 7});
  std::vector<double> mask(24);
  for (int i = 0; i < 24; ++i) mask[i] = i % 8 > i / 8 && i % 8 <= i / 8 + 5 ? 0 : -INFINITY;
  const auto repeated = [](Value old, Value added) {
    const Value all = Unsqueeze(Concat({old, added}, 2), 2);
    return Reshape(BroadcastTo(all, With(all.shape(), 2, 3)), {2, 6, 8, old.dim(3)});
  };
  const Value scores = MatMul(q, Transpose(repeated(old_keys, keys), {0, 1, 3, 2})) * 0.75;
  const Value masked = Tanh(scores / 2) * 2 + bias + Tensor(t.graph, {DType::kFloat32, {3, 8}}, mask);
  t.graph.outputs = {MatMul(Softmax(masked, 3), repeated(old_values, values)),
                     CachedAttention({q, old_keys, old_values, IndexInput(t, {2}, {5, 8}), IndexInput(t, {2}, {5, 5}),
                                      spans, bias, keys, values, 0.75, 2})};
  const std::vector<Blob> outputs = ReferenceOutputs(t);
  const std::vector<float> expected = FloatsOf(outputs[0]), actual = FloatsOf(outputs[1]);
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_NEAR(actual[i], expected[i], 1e-6) << i;
}

TEST(CachedAttention, OneToken) {
  const auto kernels = CheckGraphs(90, [](Trial& t) -> Values {
    return {RandomCachedAttention(t, {.batch = t.Between(1, 2),
                                      .groups = t.Between(1, 2),
                                      .group_heads = t.Pick({1, 2, 3, 4, 7, 17}),
                                      .depth = t.Pick({1, 4, 6, 16, 64, 80}),
                                      .rows = t.Pick({0, 1, 31, 32, 70, 600})})};
  });
  EXPECT_EQ(kernels, std::set<std::string>{"cached_attention"});
}

TEST(CachedAttention, Prompts) {
  CheckGraphs(60, [](Trial& t) -> Values {
    const int64_t positions = t.Pick({2, 3, 7, 22, 41, 110});
    return {RandomCachedAttention(t, {.batch = positions > 40 ? 1 : t.Between(1, 2),
                                      .groups = t.Between(1, 2),
                                      .group_heads = t.Pick({1, 1, 3}),
                                      .positions = positions,
                                      .depth = positions > 40 ? t.Pick({4, 16}) : t.Pick({1, 5, 16, 64, 104}),
                                      .rows = positions > 7 ? t.Pick({0, 5, 100}) : t.Pick({0, 30, 700})})};
  });
}

// The extents and positions come from the caller, so they may be anything. One value row holds NaN, which must reach
// only the queries that see it.
TEST(CachedAttention, AnyExtentsAndSpans) {
  CheckGraphs(150, [](Trial& t) -> Values {
    const int64_t positions = t.Pick({1, 2, 19}), added = t.Between(1, 9), spoiled = t.Between(0, 159);
    const auto wild = [&](int64_t count) {
      std::vector<double> values(count);
      for (double& value : values) value = t.Chance(5) ? t.Pick({INT32_MIN, INT32_MAX}) : t.Between(-8, 55);
      return values;
    };
    const auto spoil = [&](int64_t i, double value) { return i == spoiled * 5 + 3 ? NAN : value; };
    return {CachedAttention({.queries = t.Input(Shape{2, 4, positions, 6}),
                             .cached_keys = t.Input(Shape{2, 2, 40, 6}),
                             .cached_values = ShortInput(t, {2, 2, 40, 5}, 2, 40, spoil),
                             .extents = IndexInput(t, {2}, wild(2)),
                             .starts = IndexInput(t, {2}, wild(2)),
                             .spans = IndexInput(t, {2, positions, 2}, wild(4 * positions)),
                             .bias = t.Chance() ? t.Input(Shape{2, 1, positions, 45}) : Value(),
                             .keys = t.Input(Shape{2, 2, added, 6}),
                             .values = t.Input(Shape{2, 2, added, 5}),
                             .zero_if_hidden = t.Chance()})};
  });
}

TEST(CachedAttention, GivesTheSameBitsOnAnyThreads) {
  for (const int64_t positions : {1, 9}) {
    Trial t(2);
    t.graph.outputs = {CachedAttention(CausalOperands(t, {.positions = positions, .rows = 1500, .added = positions}))};
    const auto engine = MakeEngine(MachineFor(ChosenIsa()));
    const auto plan = engine->Compile(*Clone(t.graph));
    EXPECT_EQ(FloatsOf(RunPlan(*plan, t, 1)[0]), FloatsOf(RunPlan(*plan, t, 5)[0]));
  }
}

TEST(CachedAttention, RefusesOperandsThatDoNotFit) {
  Trial t(3);
  const AttentionOperands good = CausalOperands(t, {});
  const auto with = [&](Value AttentionOperands::*operand, Value value) {
    AttentionOperands changed = good;
    changed.*operand = value;
    return CachedAttention(changed);
  };
  EXPECT_NO_THROW(with(&AttentionOperands::bias, t.Input(Shape{1, 6, 1, 9})));
  EXPECT_THROW(with(&AttentionOperands::bias, t.Input(Shape{1, 2, 1, 9})), Error);
  EXPECT_THROW(with(&AttentionOperands::queries, t.Input(Shape{1, 5, 1, 8})), Error);
  EXPECT_THROW(with(&AttentionOperands::cached_values, t.Input(Shape{1, 2, 9, 8})), Error);
  EXPECT_THROW(with(&AttentionOperands::values, Value()), Error);
  EXPECT_THROW(with(&AttentionOperands::starts, t.Input(Shape{1})), Error);
  EXPECT_THROW(with(&AttentionOperands::spans, IndexInput(t, {1, 1, 1}, {0})), Error);
}

}  // namespace
}  // namespace hb::cpu
