// A row for each optional rewrite: a graph that it applies to, and how many nodes of one operator must be left
// afterwards.
#include <numbers>

#include "passes/before_after.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

struct Row {
  std::string_view rewrite;
  Op op;
  int count;  // of nodes of `op` after lowering. It must differ when the rewrite is turned off.
  Value (*build)(Sample& s);
  double steps = 0;
};

Value Heads(Sample& s, Value x, int64_t heads) {
  return Transpose(Reshape(s.Linear(x, 4 * heads), {1, x.dim(1), heads, 4}), {0, 2, 1, 3});
}

Value Attention(Sample& s) {
  Value x = s.Input({1, 20, 8}), queries = Heads(s, x, 3), keys = Heads(s, x, 3);
  Value y = MatMul(Softmax(MatMul(queries, keys, false, true) / 2, -1), Heads(s, x, 3));
  return Reshape(Transpose(y, {0, 2, 1, 3}), {1, 20, 12});
}

Value Stem(Sample& s, const Element& pixels) {
  Value x = Transpose(s.Input({pixels, {1, 3, 32, 32}}), kToChannelsLast);
  Value filter = s.Weights({pixels.quant ? Bytes(0.002F, 120) : pixels, {3, 3, 3, 4}});
  return Make(kConv, {x, filter}, ConvAttrs({2, 2}, {1, 1, 1, 1}), pixels);
}

Value Pointwise(Sample& s, Value x, int64_t outputs) {
  return Make(kConv, {x, s.Weights({1, 1, x.dim(3), outputs}), s.Weights(Shape{outputs})}, ConvAttrs());
}

Value Resize(Value x, int64_t side) {
  return Make(kResizeBilinear, {x},
              {{kShape, Ints{1, side, side, x.dim(3)}}, {kAlignCorners, false}, {kHalfPixel, true}});
}

Value QuantizedLayer(Sample& s, const Element& before_bias) {
  Value y = Make(kMatMul, {s.Input({Bytes(0.01F), {4, 8}}), s.Weights({Bytes(0.004F), {8, 6}})}, {}, before_bias);
  return Make(kAdd, {y, s.Weights({Bytes(0.002F), {6}})}, {}, Bytes(0.025F));
}

Value Mean(Value x) { return Reduce(kReduceMean, x, {-1}); }

Value GroupsAsInstances(Sample& s, int64_t groups) {
  Value y = AsImage(Reshape(s.Input({2, 6, 4, 5}), {2, groups, 120 / groups}), [&](Value image) {
    return Make(kInstanceNorm, {image, s.Weights(Shape{groups}), s.Weights(Shape{groups})}, {{kEpsilon, 0.01}});
  });
  return Reshape(y, {2, 6, 4, 5}) * s.Weights({6, 1, 1});
}

// A Reshape to `split` and a Transpose by `perm`, of an image of [2, 12, 4, 6].
Value Reordered(Sample& s, const Shape& split, const Ints& perm) {
  return Transpose(Reshape(s.Input({2, 12, 4, 6}), split), perm);
}

Value LookUp(Sample& s, Value table) { return Gather(table, Cast(s.Input({1, 5}) * 999, DType::kInt32), 0); }

const Row kRows[] = {
    {"merge_reshapes", kReshape, 0,
     [](Sample& s) {
       return Reshape(Transpose(Reshape(s.Input({6, 4}), {2, 3, 4}), {2, 0, 1}), {4, 6});
     }},
    {"merge_transposes", kTranspose, 1,
     [](Sample& s) {
       return Transpose(Transpose(s.Input({2, 3, 4}), {1, 0, 2}), {0, 2, 1});
     }},
    {"gather_to_slice", kGather, 0,
     [](Sample& s) {
       return Gather(s.Input({5, 3}), Ints{-3, -2}, 0);
     }},
    {"drop_resize", kResizeBilinear, 0,
     [](Sample& s) {
       return Resize(s.Input({1, 4, 4, 2}), 4);
     }},
    {"drop_broadcast", kTile, 0,
     [](Sample& s) {
       return Tile(s.Input({1, 3}), {4, 1}) + s.Input({4, 3});
     }},
    {"fuse_gelu", kErf, 0,
     [](Sample& s) {
       Value x = s.Input({2, 5});
       return x * (Erf(x / std::numbers::sqrt2) + 1) * 0.5;
     }},
    {"fuse_hard_swish", kHardSwish, 1,
     [](Sample& s) {
       Value x = s.Input({2, 9}) * 9;
       return x * Clip(x + 3, 0, 6) / 6;
     }},
    {"fuse_layer_norm", kLayerNorm, 1,
     [](Sample& s) {
       Value x = s.Input({3, 8}), centered = x - Mean(x);
       return centered / Sqrt(Mean(centered * centered) + 0.01);
     }},
    {"fuse_rms_norm", kRmsNorm, 1,
     [](Sample& s) {
       Value x = s.Input({3, 8});
       return x / Sqrt(Mean(x * x) + 0.01);
     }},
    {"fuse_group_norm", kGroupNorm, 1, [](Sample& s) { return GroupsAsInstances(s, 3); }},
    {"fuse_group_norm", kGroupNorm, 1, [](Sample& s) { return GroupsAsInstances(s, 1); }},
    {"drop_identity", kAdd, 0,
     [](Sample& s) {
       return Exp(s.Input({2, 3})) + 0;
     }},
    {"small_power", kPow, 0,
     [](Sample& s) {
       return Pow(s.Input({2, 3}), 3);
     }},
    {"reciprocal_root", kRsqrt, 1,
     [](Sample& s) {
       return 1 / Sqrt(Exp(s.Input({2, 3})));
     }},
    {"merge_casts", kCast, 1,
     [](Sample& s) {
       return Cast(Cast(s.Input({DType::kInt8, {6}}), DType::kInt32), DType::kFloat32);
     }},
    {"constant_condition", kSelect, 0,
     [](Sample& s) {
       return Select(IntTensor(s.graph, {}, {0}, DType::kBool), s.Input({2, 3}), s.Input({1, 3}));
     }},
    {"fold_bias", kAdd, 0,
     [](Sample& s) {
       return s.Linear(s.Input({2, 3}), 4);
     }},
    {"fold_scale", kMul, 0,
     [](Sample& s) {
       return s.Linear(s.Input({2, 3}), 4) * s.Weights(Shape{4});
     }},
    {"fold_padding", kPad, 0,
     [](Sample& s) {
       return Make(kConv, {Pad(s.Input({1, 4, 4, 2}), {0, 0, 1, 0, 2, 1, 0, 0}), s.Weights({3, 3, 2, 2})}, ConvAttrs());
     }},
    {"transpose_flags", kTranspose, 0,
     [](Sample& s) {
       return MatMul(s.Input({2, 3}), Transpose(s.Input({4, 3}), {1, 0}));
     }},
    {"scale_integer_products", kCast, 2,
     [](Sample& s) {
       const auto steps = [&](const Shape& shape) { return Cast(s.Input({DType::kInt8, shape}), DType::kInt32); };
       return Cast(MatMul(steps({2, 3}), steps({3, 4})), DType::kFloat32) * (s.Input(Shape{}) * s.Input(Shape{4}));
     }},
    {"sink_transposes", kTranspose, 0,
     [](Sample& s) {
       return Transpose(Relu(Transpose(s.Input({1, 2, 3, 4}), kToChannelsFirst)), kToChannelsLast);
     }},
    {"narrow_to_slice", kSlice, 2,
     [](Sample& s) {
       return Slice(Tanh(s.Linear(s.Input({2, 5, 3}), 4)) + s.Input({2, 5, 4}), 1, 1, 2);
     }},

    {"fold_tokens", kConcat, 1,
     [](Sample& s) {
       Value x = s.Input({1, 37, 4});
       for (int i = 0; i < 2; ++i) x = s.Linear(Gelu(s.Linear(x, 8)), 4);
       return x;
     }},
    {"stem_space_to_depth", kPad, 1,
     [](Sample& s) {
       return Make(kConv, {s.Input({2, 1, 41, 2}), s.Weights({1, 7, 2, 4})}, ConvAttrs({1, 3}, {0, 0, 2, 3}));
     }},
    {"lookup_by_bytes", kGather, 3,
     [](Sample& s) {
       return LookUp(s, s.Weights({1 << 14, 64}));
     }},
    {"lookup_by_bytes", kGather, 2,
     [](Sample& s) {
       return LookUp(s, s.Weights({{DType::kUInt16, PerTensor(1e-4F, 31234)}, {1 << 14, 64}}));
     }},
    {"lookup_by_bytes", kGather, 2,
     [](Sample& s) {
       return LookUp(s, s.Weights({{DType::kInt16, PerTensor(1e-4F, -300)}, {1 << 14, 64}}));
     }},
    {"scale_by_depthwise", kConv, 1,
     [](Sample& s) {
       Value x = Dequantize(s.Input({Bytes(0.01F), {1, 3, 4, 5}}));
       Value gains = Tensor(s.graph, {DType::kFloat32, {5}}, {1.5, -0.3, 0, 1e-3, 1});
       return Quantize(Relu(x * gains + s.Weights(Shape{5})), Bytes(0.005F, 0));
     },
     1},
    {"compare_levels", kDequantize, 0,
     [](Sample& s) {
       return Make(kArgMax, {Dequantize(s.Input({Bytes(0.01F), {3, 9}}))}, {{kAxis, 1}, {kKeepDims, true}});
     }},
    {"split_heads", kTranspose, 0, Attention},
    {"fold_attention_scale", kDiv, 0, Attention},
    {"fold_attention_scale", kDiv, 0,
     [](Sample& s) {
       Value queries =
           Make(kMatMul, {s.Input({Bytes(0.01F), {4, 8}}), s.Weights({Bytes(0.004F), {8, 6}})}, {}, Bytes(0.02F));
       Value scores = Make(kMatMul, {queries, s.Input({Bytes(0.01F), {6, 5}})}, {}, Bytes(0.04F));
       return Make(kDiv, {scores, Tensor(s.graph, {Bytes(1, 0), {}}, {8})}, {}, Bytes(0.005F));
     }},
    {"fold_quantised_bias", kAdd, 0, [](Sample& s) { return QuantizedLayer(s, Bytes(0.03F)); }, 1},
    {"stem_space_to_depth", kSpaceToDepth, 1, [](Sample& s) { return Stem(s, {DType::kFloat32}); }},
    {"stem_from_planes", kTranspose, 0, [](Sample& s) { return Stem(s, Bytes(0.02F)); }},
    {"fold_conv1d", kConcat, 1,
     [](Sample& s) {
       return Make(kConv, {s.Input({1, 1, 90, 3}), s.Weights({1, 3, 3, 4})}, ConvAttrs({1, 2}, {0, 0, 1, 1}));
     }},
    {"project_before_resize", kConcat, 0,
     [](Sample& s) {
       return Pointwise(s, Concat({Resize(s.Input({1, 3, 3, 4}), 6), s.Input({1, 6, 6, 5})}, 3), 4);
     }},
    {"merge_projections", kConv, 1,
     [](Sample& s) {
       return Pointwise(s, Pointwise(s, s.Input({1, 2, 3, 4}), 8), 5);
     }},
    {"lower_to_rank_4", kTranspose, 2,
     [](Sample& s) {
       return Transpose(s.Input({2, 3, 2, 3, 2}), {1, 0, 2, 4, 3});
     }},
    // A column that is much smaller than the others would lose its precision in bytes.
    {"lookup_by_column", kReshape, 2,
     [](Sample& s) {
       return LookUp(s, Concat({s.Weights({1 << 14, 63}), s.Weights({1 << 14, 1}) * 1e-3}, 1));
     }},
    {"mean_by_pooling", kAvgPool, 1,
     [](Sample& s) {
       return Reduce(kReduceMean, s.Input({2, 3, 5, 4}), {1, 2}, false);
     }},
    {"keep_channels_last", kReshape, 1,
     [](Sample& s) {
       Value gate = Reshape(s.Input({2, 1, 1, 5}), {2, 5, 1, 1});
       return gate * Sigmoid(gate) + Reshape(s.Input({2, 1, 1, 5}), {2, 5, 1, 1});
     }},
    {"channel_shuffle", kConv, 1,
     [](Sample& s) {
       return Reordered(s, {2, 3, 4, 4, 6}, {0, 2, 1, 3, 4});
     }},
    {"pixel_shuffle", kDepthToSpace, 1,
     [](Sample& s) {
       return Reordered(s, {2, 3, 2, 2, 4, 6}, {0, 1, 4, 2, 5, 3});
     }},
    {"pixel_shuffle", kDepthToSpace, 1,
     [](Sample& s) {
       return Reordered(s, {2, 2, 2, 3, 4, 6}, {0, 3, 4, 1, 5, 2});
     }},
    {"pixel_shuffle", kSpaceToDepth, 1,
     [](Sample& s) {
       return Reordered(s, {2, 12, 2, 2, 3, 2}, {0, 1, 3, 5, 2, 4});
     }},
    {"pixel_shuffle", kSpaceToDepth, 1,
     [](Sample& s) {
       return Reordered(s, {2, 12, 2, 2, 3, 2}, {0, 3, 5, 1, 2, 4});
     }},
    {"resize_nearest", kGather, 0,
     [](Sample& s) {
       return Gather(Gather(s.Input({1, 2, 3, 4}), Ints{0, 0, 1, 1, 2}, 2), Ints{0, 0, 1, 1}, 1);
     }},
    {"resize_nearest", kGather, 0,
     [](Sample& s) {
       return Gather(Gather(s.Input({1, 2, 2, 4}), Ints{0, 0, 0, 1, 1, 1}, 2), Ints{0, 0, 1, 1}, 1);
     }},
    {"channels_by_product", kGather, 0,
     [](Sample& s) {
       return Gather(s.Input({Bytes(0.02F), {1, 2, 3, 5}}), Ints{4, -2, 0, 0}, 3);
     }},
    {"tanh_gelu_as_gelu", kGelu, 1,
     [](Sample& s) {
       Value x = s.Input({4, 9}) * 40;
       return x * 0.5 * (Tanh((x + Pow(x, 3) * 0.044715) * 0.7978846) + 1);
     }},
    {"fold_quantised_bias", kMul, 0,
     [](Sample& s) {
       Value ones = Full(s.graph, {Bytes(0.01F, 0), {6}}, 100), zeros = Full(s.graph, {DType::kFloat32, {6}}, 0);
       Value y = Make(kGroupNorm, {s.Input({Bytes(0.01F), {1, 3, 4, 6}}), ones, zeros}, {{kEpsilon, 0.01}, {kGroup, 2}},
                      Bytes(0.02F));
       y = Make(kMul, {y, Tensor(s.graph, {Bytes(0.01F), {6}}, {228, 240, 250, 20, 235, 10})}, {}, Bytes(0.019F));
       return Make(kAdd, {y, s.Weights({Bytes(0.001F), {1, 1, 6}})}, {}, Bytes(0.018F));
     },
     1},
    {"expand_mask", kTile, 1,
     [](Sample& s) {
       Value mask = s.Input({Bytes(0.01F), {1, 6}}), x = s.Input({Bytes(0.1F), {4, 6}});
       for (int i = 0; i < 4; ++i) x = Make(kAdd, {x, mask}, {}, Bytes(0.1F));
       return x;
     }},
};

TEST(Rewrites, EachAppliesKeepsTheResultAndCanBeTurnedOff) {
  for (const Row& row : kRows) {
    SCOPED_TRACE(row.rewrite);
    Sample with, without;
    EXPECT_TRUE(ExpectSameAfterLowering(with, row.build(with), "", row.steps).contains(std::string(row.rewrite)));
    EXPECT_EQ(CountOf(with.graph, row.op), row.count) << ToString(with.graph);
    if (row.op == kLayerNorm || row.op == kRmsNorm) {
      // In fp16 a norm is fused whatever the options say.
      const PassContext in_fp32{.filter = [&](std::string_view name) { return name != row.rewrite; }};
      ExpectSameAfter(without, row.build(without), 0, [&](Graph& graph) { Lower(graph, in_fp32); });
    } else {
      ExpectSameAfterLowering(without, row.build(without), row.rewrite, row.steps);
    }
    EXPECT_NE(CountOf(without.graph, row.op), row.count) << ToString(without.graph);
  }
}

TEST(Rewrites, TheSecondOperandOfAWideProductIsCenteredAtItsLayer) {
  for (const std::string_view disabled : {"", "centre_at_source"}) {
    Sample s;
    const Element words{DType::kUInt16, PerTensor(1e-4F, 30000)};
    Value keys = Make(kMatMul, {s.Input({words, {5, 8}}), s.Weights({Bytes(0.001F), {8, 4}})}, {}, words);
    Value y = Make(kMatMul, {s.Input({words, {3, 5}}), keys}, {}, Element{words.dtype, PerTensor(1e-3F, 30000)});
    ExpectSameAfterLowering(s, y, disabled, 1);
    EXPECT_EQ(s.graph.outputs[0].input(1).quant()->zero_point(), disabled.empty() ? 32768 : 30000);
  }
}

TEST(Rewrites, ANarrowSoftmaxFollowsItsTranspose) {
  for (const std::string_view disabled : {"", "widen_softmax"}) {
    Sample s;
    Value shares = Make(kSoftmax, {s.Input({Bytes(0.02F), {1, 9, 4, 16}})}, {{kAxis, 3}}, Bytes(1.0F / 256, 0));
    ExpectSameAfterLowering(s, Transpose(shares, {0, 2, 1, 3}), disabled);
    EXPECT_EQ(s.graph.outputs[0].op(), disabled.empty() ? kSoftmax : kTranspose);
  }
}

TEST(Rewrites, FloatsAreConvertedInTheShapesOfThePorts) {
  for (const std::string_view disabled : {"", "convert_at_ports"}) {
    Sample s;
    Value x = Quantize(s.Input({1, 64, 8}), Bytes(0.004F));
    ExpectSameAfterLowering(s, Dequantize(Make(kMatMul, {x, s.Weights({Bytes(0.004F), {8, 6}})}, {}, Bytes(0.01F))),
                            disabled);
    EXPECT_EQ(s.graph.outputs[0].is(kDequantize), disabled.empty());
    const auto reads_input = [](Value node) { return node.is(kQuantize) && node.input(0).is(kInput); };
    EXPECT_EQ(std::ranges::any_of(s.graph.Order(), reads_input), disabled.empty());
  }
}

TEST(Rewrites, EachHasARow) {
  for (const std::string_view name : RewriteNames()) {
    if (name == "centre_at_source" || name == "widen_softmax" || name == "expand_bias" || name == "convert_at_ports")
      continue;  // These change no count of nodes, so each has a test of its own.
    EXPECT_GT(std::ranges::count(kRows, name, &Row::rewrite), 0) << name;
  }
}

TEST(Rewrites, ABiasStaysBehindARangeThatCutsValuesOff) {
  for (const Element& range : {Bytes(0.03F, 0), Bytes(0.002F), Bytes(0.025F)}) {
    Sample s;
    ExpectSameAfterLowering(s, QuantizedLayer(s, range));
    EXPECT_EQ(CountOf(s.graph, kAdd), 1);
  }
}

TEST(Rewrites, ABiasThatStaysIsRepeatedOverTheRows) {
  for (const std::string_view disabled : {"", "expand_bias"}) {
    Sample s;
    ExpectSameAfterLowering(s, QuantizedLayer(s, Bytes(0.002F)), disabled);
    EXPECT_EQ(s.graph.outputs[0].input(1).count(), disabled.empty() ? 24 : 6);
  }
}

}  // namespace
}  // namespace hb
