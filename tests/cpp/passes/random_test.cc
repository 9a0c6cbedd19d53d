// Tests the rewrites that depend on shapes, on graphs with random shapes.
#include "passes/before_after.h"

namespace hb {
namespace {

using enum Op;

// Lowers the graph that `build` makes for each seed, and expects the same result. Each of `rewrites` must apply for at
// least one seed.
void CheckSeeds(uint32_t seeds, const std::vector<std::string>& rewrites, Value (*build)(Sample&)) {
  std::set<std::string> applied;
  for (uint32_t seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    applied.merge(ExpectSameAfterLowering(s, build(s), "", 0, static_cast<TokenGrid>(seed % 3)));
  }
  for (const std::string& name : rewrites) EXPECT_TRUE(applied.contains(name)) << name;
}

Value Rotated(Value x, Value cosines, Value sines) {
  return x * cosines + Concat({-Slice(x, -1, 2, 4), Slice(x, -1, 0, 2)}, -1) * sines;
}

// An attention layer. The seed decides whether it has a batch, grouped heads, one projection for queries, keys and
// values, rotary embeddings and a cache, and along which axes its mask broadcasts.
Value Layer(Sample& s) {
  const int64_t batch = s.Between(1, 2), tokens = batch > 1 ? s.Between(90, 104) : s.Between(14, 70);
  const int64_t groups = s.Between(1, 2), heads = groups * s.Between(1, 3), past = 3 * s.Between(0, 1);
  Value x = s.Input({batch, tokens, 6}), all = s.Between(0, 1) ? s.Linear(x, 4 * (heads + 2 * groups)) : Value();
  const auto project = [&](int64_t first, int64_t count) {
    Value y = all ? Slice(all, 2, 4 * first, 4 * (first + count)) : s.Linear(x, 4 * count);
    return Transpose(Reshape(y, {batch, tokens, count, 4}), {0, 2, 1, 3});
  };
  const auto repeat = [&](Value y) {
    if (past > 0) y = Concat({s.Input({batch, groups, past, 4}), y}, 2);
    return Reshape(Tile(Unsqueeze(y, 2), {1, 1, heads / groups, 1, 1}), {batch, heads, past + tokens, 4});
  };
  Value queries = project(0, heads), keys = project(heads, groups);
  if (s.Between(0, 1)) {
    Value cosines = s.Weights({tokens, 4}), sines = s.Input({1, 1, tokens, 4});
    queries = Rotated(queries, cosines, sines);
    keys = Rotated(keys, cosines, sines);
  }
  Value scores = MatMul(queries, Transpose(repeat(keys), {0, 1, 3, 2})) * 0.5;
  Shape mask = scores.shape();
  for (int axis = 0; axis < 3; ++axis) mask[axis] = s.Between(0, 1) ? mask[axis] : 1;
  Value y = MatMul(Softmax(scores + s.Input(mask), -1), repeat(project(heads + groups, groups)));
  y = x + s.Linear(Reshape(Transpose(y, {0, 2, 1, 3}), {batch, tokens, 4 * heads}), 6);
  y = Make(kLayerNorm, {y, s.Weights(Shape{6}), s.Weights(Shape{6})},
           {{AttrKey::kAxes, Ints{2}}, {AttrKey::kEpsilon, 0.01}});
  return s.Between(0, 3) ? y : Slice(y, 1, 2, 3);
}

TEST(RandomGraphs, Attention) {
  CheckSeeds(60, {"split_heads", "fold_tokens", "fold_attention_scale", "narrow_to_slice"}, Layer);
}

TEST(RandomGraphs, Stems) {
  CheckSeeds(80, {"stem_from_planes", "stem_space_to_depth"}, [](Sample& s) {
    const int64_t stride = s.Between(1, 4), size = s.Between(stride, 7), planes = s.Between(1, 4);
    const bool is_quantized = s.Between(0, 1);
    const Element pixels = is_quantized ? Bytes(0x1p-6F, 100) : Element{};
    const Element weights{DType::kInt8, std::make_shared<Quant>(Quant{{0x1p-10F, 0x1p-9F}, {0, 3}, 3})};
    Value x = s.Input({pixels, {s.Between(1, 5) / 5 + 1, planes, s.Between(32, 40), s.Between(32, 70)}});
    Ints pads(4);
    for (int64_t& pad : pads) pad = s.Between(0, size - 1);
    Value filter = s.Weights({is_quantized ? weights : pixels, {size, size, planes, 2}});
    return Make(kConv, {Transpose(x, kToChannelsLast), filter}, ConvAttrs({stride, stride}, pads), pixels);
  });
}

TEST(RandomGraphs, ConvolutionsOfOneRow) {
  CheckSeeds(80, {"fold_conv1d", "fold_tokens"}, [](Sample& s) {
    Value x = s.Input({s.Between(1, 2), 1, s.Between(100, 600), 4});
    for (int layer = 0; layer < 2; ++layer) {
      const int64_t group = s.Between(1, 2);
      const Attrs attrs =
          ConvAttrs({1, s.Between(1, 3)}, {0, 0, s.Between(0, 3), s.Between(0, 3)}, {1, s.Between(1, 2)}, group);
      x = Gelu(Make(kConv, {x, s.Weights({1, s.Between(1, 5), 4 / group, 4}), s.Weights(Shape{4})}, attrs));
    }
    return s.Linear(Reshape(x, {x.dim(0), x.dim(2), 4}), 3);
  });
}

TEST(RandomGraphs, SlicesOfMovedValues) {
  CheckSeeds(400, {"narrow_to_slice", "merge_transposes", "sink_transposes"}, [](Sample& s) {
    Value x = Exp(s.Input({2, 3, 4, 6}));
    for (int step = 0; step < 4; ++step) {
      Shape shape{1};
      for (const int64_t factor : {2, 3, 2, 2, 3, 2}) {
        if (s.Between(0, 1)) shape.push_back(1);
        shape.back() *= factor;
      }
      x = s.Between(0, 1) ? Reshape(x, shape) : MoveAxis(x, static_cast<int>(s.Between(0, x.rank() - 1)), 0);
      if (s.Between(0, 2) == 0) x = x + s.Input(With(x.shape(), 0, 1));
    }
    const int axis = static_cast<int>(s.Between(0, x.rank() - 1));
    const int64_t first = s.Between(0, x.dim(axis) - 1);
    return Slice(x, axis, first, s.Between(first + 1, x.dim(axis)));
  });
}

}  // namespace
}  // namespace hb
