// A row for each workaround for HTP's faults: a graph that has the fault's shape. The workaround must apply to it, and
// must not change what the reference kernels compute. Those kernels have none of HTP's faults, so whether a workaround
// avoids its fault is for the tests that run on HTP.
#include "passes/htp/workarounds/workarounds.h"

#include <cmath>

#include "passes/before_after.h"
#include "passes/htp/workarounds/exact_integers.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

struct WorkaroundRow {
  std::string_view rule;
  Value (*build)(Sample& s);
  double levels = 0;  // how far a quantized result may move, for a workaround that rounds once more
};

Element Words(float scale, int32_t zero_point = 32768) { return {DType::kUInt16, PerTensor(scale, zero_point)}; }

// A graph input that is fed these values.
Value InputOf(Sample& s, const TensorType& type, const std::vector<double>& values) {
  s.inputs.push_back(Tensor(s.graph, type, values)->constant);
  return s.graph.Input(static_cast<int>(s.inputs.size() - 1), type);
}

Value FloatsOf(Sample& s, const std::vector<double>& values) {
  return InputOf(s, {DType::kFloat32, {std::ssize(values)}}, values);
}

// An int32 input of both signs. By default, it is large enough for float32 to round it.
Value RandomInts(Sample& s, const Shape& shape, int64_t limit = 1 << 27) {
  std::vector<double> values(Product(shape));
  for (double& value : values) value = static_cast<double>(s.Between(-limit, limit));
  return InputOf(s, {DType::kInt32, shape}, values);
}

Value FloatConv(Sample& s, Value x, int64_t height, int64_t width, const Attrs& attrs, int64_t outputs = 3) {
  return Make(kConv, {x, s.Weights({height, width, x.dim(3) / attrs.Int(kGroup), outputs})}, attrs);
}

Value SquarePool(Op op, Value x, int64_t side, int64_t stride, const Ints& pads = {0, 0, 0, 0},
                 bool counts_pads = false) {
  const Attrs attrs{{kFilterSize, Ints{side, side}}, {kStride, Ints{stride, stride}}, {kPadAmount, pads}};
  return Make(op, {x}, op == kAvgPool ? attrs.With({kCountPad, counts_pads}) : attrs, x.type().element());
}

Value ReduceTo(const Element& element, Op op, Value x, const Ints& axes) {
  return Make(op, {x}, {{kAxes, axes}, {kKeepDims, false}}, element);
}

// A quantized sum whose range, from -0.64 to 0.635, cuts many of its values off.
Value SaturatedSum(Sample& s) {
  return Make(kAdd, {s.Input({Bytes(0.01F), {4, 8}}), s.Input({Bytes(0.01F), {4, 8}})}, {}, Bytes(0.005F));
}

// Scatters three rows, two of them to the same index.
Value ScatterOfInts(Sample& s, Reduction reduction, int64_t limit) {
  Value indices = InputOf(s, {DType::kInt32, {3, 1}}, {3, 0, -1});
  return Make(kScatterNd, {RandomInts(s, {4, 2}, limit), indices, RandomInts(s, {3, 2}, limit)},
              {{kReduction, int{reduction}}});
}

// A guard that changes values at the edge of fp16's range has a row whose values stay inside that range.
const WorkaroundRow kWorkaroundRows[] = {
    // workarounds.cc
    {"lower_rank",
     [](Sample& s) {
       return Transpose(s.Input({2, 3, 2, 3, 2}), {4, 2, 0, 3, 1}) + s.Input({2, 1, 2, 1, 3});
     }},
    {"spell_prelu",
     [](Sample& s) {
       return Make(kPrelu, {s.Input({3, 4}), s.Input(Shape{4})});
     }},
    {"spell_prelu",
     [](Sample& s) {
       return Make(kPrelu, {s.Input({3, 4}), s.Weights({3, 1})});
     }},
    {"norm_of_one_row",
     [](Sample& s) {
       return Make(kRmsNorm, {s.Input({1, 3, 2, 4}), s.Weights(Shape{4})}, {{kAxes, Ints{3}}, {kEpsilon, 0.01}});
     }},
    {"add_beta_apart",
     [](Sample& s) {
       return Make(kRmsNorm, {s.Input({2, 4}), s.Weights(Shape{4}), s.Weights(Shape{4})},
                   {{kAxes, Ints{1}}, {kEpsilon, 0.01}});
     }},
    {"plain_cumulative_sum",
     [](Sample& s) {
       return Make(kCumSum, {s.Input({5, 3})}, {{kAxis, 0}, {kExclusive, true}, {kReverse, true}});
     }},
    {"plain_cumulative_sum",
     [](Sample& s) {
       return Make(kCumSum, {s.Input({Bytes(0.01F), {3, 5}})}, {{kAxis, 1}, {kExclusive, false}, {kReverse, false}},
                   Bytes(0.03F));
     }},
    // The values differ from each other: with equal ones, this workaround is right only on a TopK that has HTP's fault.
    {"first_of_equals",
     [](Sample& s) {
       return Make(kTopKIndices, {s.Input({2, 7})}, {{kK, 3}});
     }},

    // quantized.cc
    {"top_k_like_operand",
     [](Sample& s) {
       return Make(kTopK, {s.Input({Bytes(0.01F), {2, 5}})}, {{kK, 2}}, Bytes(0.02F));
     }},
    {"scatter_like_result",
     [](Sample& s) {
       Value rows = Tensor(s.graph, {DType::kInt32, {1, 1}}, {2});
       return Make(kScatterNd, {s.Input({Bytes(0.01F), {3, 2}}), rows, s.Input({Bytes(0.02F), {1, 2}})}, {},
                   Bytes(0.02F));
     }},
    {"skip_unit_axes",
     [](Sample& s) {
       return ReduceTo(Bytes(0.03F, 100), kReduceMax, s.Input({Bytes(0.01F), {2, 1, 3}}), {1});
     }},
    {"skip_unit_axes",
     [](Sample& s) {
       return ReduceTo(Bytes(0.03F), kReduceSum, s.Input({Bytes(0.01F), {4, 1, 3}}), {1, 2});
     }},
    {"reduce_last_axis_apart",
     [](Sample& s) {
       return ReduceTo(Bytes(0.03F), kReduceMax, s.Input({Bytes(0.01F), {5, 2, 3}}), {1, 2});
     }},
    {"fine_softmax",
     [](Sample& s) {
       return Make(kSoftmax, {s.Input({Bytes(0.002F), {1, 2000}})}, {{kAxis, 1}}, Bytes(0x1p-18F, 0));
     },
     1},
    {"coarsen_scores",
     [](Sample& s) {
       return Make(kSoftmax, {s.Input({Words(0x1p-20F), {2, 8}})}, {{kAxis, 1}}, Words(0x1p-16F, 0));
     },
     1},
    {"softmax_from_zero",
     [](Sample& s) {
       return Make(kSoftmax, {s.Input({Bytes(0.02F), {3, 4}})}, {{kAxis, 1}}, Bytes(0x1p-7F, 100));
     }},
    {"function_in_float",
     [](Sample& s) {
       return Make(kLogSoftmax, {s.Input({Bytes(0.02F), {3, 4}})}, {{kAxis, 1}}, Bytes(0.01F, 255));
     }},
    {"function_in_float",
     [](Sample& s) {
       return Make(kLog, {s.Input({Words(1e-4F, 0), {12}})}, {}, Words(1e-3F));
     }},
    {"function_in_float",
     [](Sample& s) {
       return Make(kElu, {s.Input({Bytes(0.02F), {12}})}, {{kAlpha, -0.5}}, Bytes(0.02F));
     }},
    {"reduce_in_steps",
     [](Sample& s) {
       return ReduceTo(Words(0.1F), kReduceSum, s.Input({Words(1e-4F), {2, 40000}}), {1});
     },
     1},
    {"reduce_in_steps",
     [](Sample& s) {
       return ReduceTo(Words(1e-4F), kReduceMean, s.Input({Words(1e-4F), {1, 190, 180, 2}}), {1, 2});
     },
     1},
    {"large_pool_in_float",
     [](Sample& s) {
       return SquarePool(kAvgPool, s.Input({Words(1e-4F), {1, 182, 182, 2}}), 182, 182);
     }},

    // numbers.cc
    {"open_largest_bounds",
     [](Sample& s) {
       return Clip(s.Input({3, 4}), -0.2, Highest(DType::kFloat32));
     }},
    {"fence_before_factor",
     [](Sample& s) {
       return MatMul(s.Input({2, 3}), s.Weights({3, 4})) * 1e-5;
     }},
    {"least_as_largest",
     [](Sample& s) {
       return Make(kArgMin, {s.Input({3, 4, 2})}, {{kAxis, 2}, {kKeepDims, true}});
     }},
    {"split_factor",
     [](Sample& s) {
       return s.Input({3, 4}) * -1e5;
     }},
    {"split_factor",
     [](Sample& s) {
       return s.Input({3, 4}) / 1e5;
     }},
    {"subtract_before_scaling",
     [](Sample& s) {
       return (s.Input({3, 4}) + s.Weights(Shape{4})) * 3;
     }},
    {"fold_crossed_clamps",
     [](Sample& s) {
       return Min(Max(s.Input({3, 4}), 0.25), -0.125);
     }},
    {"log_of_positive",
     [](Sample& s) {
       return Log(FloatsOf(s, {1e-7, 1e-3, 1, 6e4}));
     }},
    {"test_for_overflow",
     [](Sample& s) {
       return Equal(FloatsOf(s, {INFINITY, 65000, 0, -65000, -INFINITY}), INFINITY);
     }},
    {"test_for_overflow",
     [](Sample& s) {
       return Equal(-INFINITY, FloatsOf(s, {INFINITY, 65000, 0, -65000, -INFINITY}));
     }},
    {"clamp_constants",
     [](Sample& s) {
       return Softmax(s.Input({2, 3}) + Tensor(s.graph, {DType::kFloat32, {3}}, {0, -3.4e38, 0}), 1);
     }},
    {"spell_out",
     [](Sample& s) {
       return Make(kSoftplus, {FloatsOf(s, {-120, -2, 0, 0.5, 3, 120})});
     }},
    {"spell_out",
     [](Sample& s) {
       return Make(kLogSoftmax, {s.Input({3, 4}) * 9 + 200}, {{kAxis, 1}});
     }},
    {"clamp_operand",
     [](Sample& s) {
       return Exp(FloatsOf(s, {-100, -9, 0, 2}));
     }},
    {"clamp_operand",
     [](Sample& s) {
       return Exp(FloatsOf(s, {9, 11}));
     }},
    {"clamp_operand",
     [](Sample& s) {
       return Make(kAtan, {FloatsOf(s, {-4000, -2, 0, 30, 4000})});
     }},
    {"guard_power",
     [](Sample& s) {
       return Pow(FloatsOf(s, {-2, -0.5, 0.7, 3}), -5);
     }},
    {"guard_power",
     [](Sample& s) {
       return Pow(FloatsOf(s, {0, 1e-6, 0.01, 0.5, 3}), 1.5);
     }},
    {"guard_power",
     [](Sample& s) {
       return Pow(FloatsOf(s, {0, 0, 0.01, -2, 0.5, 3}), FloatsOf(s, {0, 2, 30, 3, 7, -1.5}));
     }},
    {"shrink_divisor",
     [](Sample& s) {
       return FloatsOf(s, {3e4, 5e4, 7e3, 2}) / FloatsOf(s, {2e4, -6e4, 8e3, 3});
     }},
    {"exact_cast",
     [](Sample& s) {
       return Cast(FloatsOf(s, {-2.7, -0.6, 0, 0.6, 1.5, 2.7}), DType::kInt32);
     }},
    {"exact_cast",
     [](Sample& s) {
       return Cast(FloatsOf(s, {-2, 0, 0.25, 256}), DType::kBool);
     }},

    // integers.cc
    {"divide_by_negative", [](Sample& s) { return RandomInts(s, {12}) / 8; }},
    {"exact_integer_argument",
     [](Sample& s) {
       Value x = InputOf(s, {DType::kInt32, {2, 3}}, {1 << 26, (1 << 26) + 1, -5, -7, 4, 4});
       return Make(kArgMax, {x}, {{kAxis, 1}, {kKeepDims, false}});
     }},
    {"sum_in_halves",
     [](Sample& s) {
       return Reduce(kReduceSum, RandomInts(s, {3, 5}), {1});
     }},
    {"sum_in_halves",
     [](Sample& s) {
       return Make(kCumSum, {RandomInts(s, {3, 5})}, {{kAxis, 1}, {kExclusive, false}, {kReverse, false}});
     }},
    {"clamp_before_cast",
     [](Sample& s) {
       return Cast(InputOf(s, {DType::kInt32, {4}}, {-65504, -3, 2049, 65504}), DType::kFloat16);
     }},
    {"exact_scatter", [](Sample& s) { return ScatterOfInts(s, kReduceByAdd, 1 << 27); }},
    {"exact_scatter", [](Sample& s) { return ScatterOfInts(s, kReduceByMul, 1000); }},

    // movement.cc
    {"wrap_indices",
     [](Sample& s) {
       return Gather(s.Input({2, 5}), InputOf(s, {DType::kInt32, {3}}, {-1, 2, -5}), 1);
     }},
    {"wrap_indices",
     [](Sample& s) {
       Value indices = InputOf(s, {DType::kInt32, {2, 2}}, {-1, 0, 1, -2});
       return Make(kScatterNd, {s.Input({3, 5}), indices, s.Input(Shape{2})}, {{kReduction, int{kReplace}}});
     }},
    {"step_by_gather",
     [](Sample& s) {
       return Slice(s.Input({2, 6}), 1, 4, -1, -2);
     }},
    {"step_by_gather",
     [](Sample& s) {
       return Slice(RandomInts(s, {5, 7}), {1, 5, 2, 2, 7, 3});
     }},
    {"gather_rows",
     [](Sample& s) {
       return Gather(RandomInts(s, {2, 5, 3}), Ints{4, 0, 2, 2}, 1);
     }},
    {"gather_longer_runs",
     [](Sample& s) {
       return Gather(s.Input({Bytes(0.01F), {6, 8}}), RandomInts(s, {2, 16}, 5), 0);
     }},
    {"gather_odd_rows",
     [](Sample& s) {
       return Gather(s.Input({Bytes(0.01F), {2, 3, 7}}), RandomInts(s, {2, 70}, 6), 2);
     }},
    {"fence_inner_slices",
     [](Sample& s) {
       const Attrs ranges{{kRanges, Ints{2, 3, 1, 3, 4, 1, 0, 2, 1}}};
       return Make(kSlice, {s.Input({3, 4, 2})}, ranges) + Make(kSlice, {s.Input({3, 4, 2})}, ranges);
     }},
    {"fence_before_step",
     [](Sample& s) {
       return Slice(PadAxis(s.Input({2, 2, 5}), 1, 0, 2), 1, 0, 3, 2);
     }},
    {"transpose_square",
     [](Sample& s) {
       return Transpose(s.Input({1, 3, 1, 3}), {0, 2, 3, 1});
     }},
    {"gather_nd_by_rows",
     [](Sample& s) {
       return Make(kGatherNd, {s.Input({3, 4, 2}), RandomInts(s, {5, 2}, 2)}, {{kBatchDims, 0}});
     }},
    {"pad_last_axis",
     [](Sample& s) {
       return Pad(s.Input({Bytes(0.01F), {1, 2, 3, 4}}), {0, 0, 1, 0, 0, 0, 0, 3});
     }},
    {"pad_last_axis",
     [](Sample& s) {
       return Pad(s.Input({2, 3}), {0, 1, 0, 2}, kPadConstant, 0.75);
     }},
    {"pad_last_axis",
     [](Sample& s) {
       return Pad(s.Input({1, 3, 4, 2}), {0, 0, 1, 2, 2, 1, 0, 0}, kPadEdge);
     }},
    {"fence_before_pad",
     [](Sample& s) {
       return Pad(Slice(RandomInts(s, {6}), 0, 1, 4), {1, 2});
     }},

    // activations.cc
    {"fence_before_gather",
     [](Sample& s) {
       return Gather(Reshape(Tanh(Reshape(s.Input({2, 4, 2}), {4, 4})), {2, 4, 2}), Ints{1, 0, 0}, 1);
     }},
    {"fence_before_sigmoid",
     [](Sample& s) {
       return Sigmoid(s.Input({2, 16, 4}) + s.Input({16, 4}));
     }},
    {"fence_before_tanh",
     [](Sample& s) {
       return Tanh(MatMul(s.Input({2, 8}), s.Weights({8, 4})));
     }},
    {"fence_around_tanh",
     [](Sample& s) {
       return Make(kTanh, {s.Input({Words(1e-4F), {16, 4}})}, {}, Words(0x1p-15F));
     }},
    {"lrn_in_float",
     [](Sample& s) {
       return Make(kLrn, {s.Input({Bytes(0.01F), {1, 2, 3, 5}})},
                   {{kAlpha, 0.1}, {kBeta, 0.75}, {kBias, 1.0}, {kRadius, 1}}, Bytes(0.01F));
     }},
    {"sample_in_sixteen_bits",
     [](Sample& s) {
       return Make(kGridSample, {s.Input({Bytes(0.01F), {1, 4, 5, 2}}), s.Input({Bytes(0.008F), {1, 3, 3, 2}})}, {},
                   Bytes(0.01F));
     },
     1},
    {"fence_before_quantize",
     [](Sample& s) {
       return Make(kQuantize, {Tanh(s.Input({16, 4}))}, {}, Bytes(0.01F));
     }},

    {"fence_in_swish",
     [](Sample& s) {
       const Element signed_words{DType::kInt16, PerTensor(1e-4F, 0)};
       Value x = s.Input({signed_words, {2, 3}});
       return Make(kMul, {x, Make(kSigmoid, {x}, {}, signed_words)}, {}, signed_words);
     }},

    // broadcasts.cc
    {"fence_after_outer_sum",
     [](Sample& s) {
       Value sum = Make(kAdd, {s.Input({Bytes(0.01F), {3, 1}}), s.Input({Bytes(0.01F), {1, 4}})}, {}, Bytes(0.02F));
       return Reshape(sum, {1, 3, 1, 4});
     }},
    {"keep_one_tile",
     [](Sample& s) {
       Value x = Make(kTile, {s.Input({2, 3})}, {{kMultiples, Ints{2, 2}}});
       return x * x;
     }},
    {"drop_extreme_of_equals",
     [](Sample& s) {
       Value x = s.Input({Bytes(0.01F), {2, 3}});
       return Make(kMax, {x, x}, {}, Bytes(0.02F));
     }},
    {"scale_rows_of_matrix",
     [](Sample& s) {
       return s.Input({2, 1, 5, 1}) * s.Input({2, 1, 1, 1}) * 3;
     }},

    // blocks.cc
    {"blocks_on_image",
     [](Sample& s) {
       // Small whole numbers, which the casts to fp16 keep. The second block is not whole.
       Value x = Cast(RandomInts(s, {2, 3, 11}, 4), DType::kFloat32);
       Value packed = Tensor(s.graph, {DType::kUInt8, {1, 2, 4}}, {1, 200, 37, 90, 255, 18, 64, 129});
       const TensorType grid(DType::kFloat32, {1, 2});
       return Make(kBlockMatMul, {x, packed, Tensor(s.graph, grid, {0.5, -1}), Tensor(s.graph, grid, {8, 3})},
                   {{kBits, 4}, {kBlockSize, 8}});
     }},
    // layers.cc
    {"coarsen_dead_channels",
     [](Sample& s) {
       Value weights = Tensor(s.graph, {Bytes(1e-9F), {2, 2}}, {1, 200, 3, 90});
       return Make(kMatMul, {s.Input({Bytes(0.01F), {3, 2}}), weights}, {}, Bytes(0.02F));
     }},
    {"fence_between_reshapes",
     [](Sample& s) {
       return Reshape(MatMul(Reshape(s.Input({2, 4, 3}), {2, 12}), s.Weights({12, 5})), {2, 1, 5});
     }},
    {"copy_between_paddings",
     [](Sample& s) {
       Value x = Pad(s.Input({1, 4, 4, 2}), {0, 0, 1, 1, 1, 1, 0, 0}, kPadConstant, 0.5);
       return FloatConv(s, x, 3, 3, ConvAttrs({1, 1}, {1, 1, 1, 1}));
     }},
    // Padding as wide as the filter, a long stride, one row, a dilation across one pixel, and a filter of the image's
    // size.
    {"pad_before_conv",
     [](Sample& s) {
       return FloatConv(s, s.Input({1, 4, 5, 2}), 3, 3, ConvAttrs({1, 1}, {3, 0, 1, 0}));
     }},
    {"pad_before_conv",
     [](Sample& s) {
       return FloatConv(s, s.Input({1, 9, 9, 2}), 3, 3, ConvAttrs({4, 4}, {2, 0, 0, 2}));
     }},
    {"pad_before_conv",
     [](Sample& s) {
       return FloatConv(s, s.Input({1, 1, 8, 2}), 1, 5, ConvAttrs({1, 1}, {0, 0, 2, 2}));
     }},
    {"pad_before_conv",
     [](Sample& s) {
       return FloatConv(s, s.Input({1, 1, 5, 2}), 3, 3, ConvAttrs({1, 1}, {2, 2, 1, 1}, {2, 1}));
     }},
    {"pad_before_conv",
     [](Sample& s) {
       return FloatConv(s, s.Input({1, 3, 3, 2}), 3, 3, ConvAttrs({3, 3}, {1, 0, 1, 0}));
     }},
    {"fence_before_mean",
     [](Sample& s) {
       Value x = Pad(s.Input({Bytes(0.01F), {1, 3, 3, 4}}), {0, 0, 1, 1, 1, 1, 0, 0});
       return ReduceTo(Bytes(0.003F), kReduceMean, x, {1, 2});
     }},
    {"column_as_row",
     [](Sample& s) {
       return FloatConv(s, s.Input({1, 7, 3, 2}), 2, 3, ConvAttrs({2, 1}, {1, 0, 0, 0}), 1);
     }},
    {"average_by_conv",
     [](Sample& s) {
       return SquarePool(kAvgPool, s.Input({1, 9, 6, 2}), 3, 1);
     }},
    {"average_by_conv",
     [](Sample& s) {
       return SquarePool(kAvgPool, s.Input({1, 5, 6, 2}), 3, 2, {1, 1, 1, 0});
     }},
    {"average_by_conv",
     [](Sample& s) {
       return SquarePool(kAvgPool, s.Input({1, 34, 35, 2}), 33, 1, {1, 0, 0, 1}, true);
     }},
    {"skip_pixels_first",
     [](Sample& s) {
       return SquarePool(kMaxPool, s.Input({1, 5, 6, 2}), 1, 2);
     }},
    {"skip_pixels_first",
     [](Sample& s) {
       return FloatConv(s, s.Input({1, 5, 7, 3}), 1, 1, ConvAttrs({2, 3}, Ints(4, 0), {1, 1}, 3));
     }},
    {"stride_afterwards",
     [](Sample& s) {
       return SquarePool(kMaxPool, s.Input({1, 12, 11, 2}), 7, 2);
     }},
    {"stride_afterwards",
     [](Sample& s) {
       const Values operands{s.Input({Bytes(0.01F), {1, 6, 7, 3}}), s.Weights({Bytes(0.004F), {2, 2, 1, 3}})};
       return Make(kConv, operands, ConvAttrs({2, 2}, Ints(4, 0), {1, 1}, 3), Bytes(0.01F));
     }},
    {"scale_in_float",
     [](Sample& s) {
       const Values operands{s.Input({Words(1e-4F), {1, 2, 4, 3}}), s.Weights({Bytes(0.004F), {1, 1, 1, 3}})};
       return Make(kConv, operands, ConvAttrs({1, 1}, Ints(4, 0), {1, 1}, 3), Words(1e-4F));
     }},
    {"pad_before_pool",
     [](Sample& s) {
       return SquarePool(kMaxPool, s.Input({1, 4, 5, 2}), 3, 1, {2, 0, 2, 1});
     }},
    {"pad_before_pool",
     [](Sample& s) {
       return SquarePool(kMaxPool, s.Input({Bytes(0.01F), {1, 4, 5, 2}}), 3, 1, {2, 0, 2, 1});
     }},
    {"pad_before_pool",
     [](Sample& s) {
       return SquarePool(kAvgPool, s.Input({Bytes(0.01F), {1, 4, 5, 2}}), 3, 2, {1, 0, 1, 1}, true);
     }},
    {"pad_before_pool",
     [](Sample& s) {
       return SquarePool(kAvgPool, s.Input({Bytes(0.01F), {1, 4, 5, 2}}), 3, 2, {1, 0, 1, 1});
     },
     1},
    {"quantize_bias",
     [](Sample& s) {
       const Element by_channel{DType::kInt8, std::make_shared<Quant>(Quant{{0.002F, 0.004F}, {0, 0}, 3})};
       const Values operands{s.Input({Bytes(0.01F), {1, 3, 4, 3}}), s.Weights({by_channel, {2, 2, 3, 2}}),
                             s.Weights(Shape{2})};
       return Make(kConv, operands, ConvAttrs(), Bytes(0.02F));
     },
     1},
    {"subtract_to_enlarge",
     [](Sample& s) {
       return (s.Input({4, 1}) + s.Weights({4, 1})) + s.Weights({5});
     }},
    {"stack_single_rows",
     [](Sample& s) {
       return Make(kMatMul, {s.Input({2, 3, 1, 4}), s.Weights({5, 4}), s.Weights({5})},
                   {{kTransposeA, false}, {kTransposeB, true}});
     }},
    {"outer_product",
     [](Sample& s) {
       return Make(kMatMul, {s.Input({2, 1, 5}), s.Input({3, 1}), s.Input({3})},
                   {{kTransposeA, true}, {kTransposeB, true}});
     }},
    {"product_as_conv",
     [](Sample& s) {
       Value bias = Tensor(s.graph, {{DType::kInt32, PerTensor(0x1p-14F, 0)}, {3}}, {-9000, 500, 7000});
       const Values operands{s.Input({Bytes(0x1p-6F), {2, 4, 5}}), s.Weights({Bytes(0x1p-8F), {3, 4}}), bias};
       return Make(kMatMul, operands, {{kTransposeA, true}, {kTransposeB, true}}, Bytes(0.02F));
     }},
    {"transpose_conv_border",
     [](Sample& s) {
       const Attrs attrs{{kStride, Ints{2, 2}}, {kPadAmount, Ints(4, 0)}, {kOutputPadding, Ints{1, 1}}, {kGroup, 1}};
       return Make(kTransposeConv, {s.Input({1, 3, 4, 2}), s.Weights({2, 2, 2, 3}), s.Weights(Shape{3})}, attrs);
     }},

    // ranges.cc
    {"clip_by_extremes",
     [](Sample& s) {
       return Make(kClip, {SaturatedSum(s)}, {{kMinValue, -0.3}, {kMaxValue, 1.5}}, Bytes(0.015F));
     }},
    {"convert_by_product", [](Sample& s) { return Requantize(SaturatedSum(s), Bytes(0.015F)); }},
    {"convert_by_product",
     [](Sample& s) {
       return Requantize(SaturatedSum(s), {DType::kInt8, PerTensor(0.015F, 5)});
     }},
    {"relu_by_extremes", [](Sample& s) { return Make(kRelu, {SaturatedSum(s)}, {}, Bytes(0.015F, 0)); }},
    {"clip_after_round_trip",
     [](Sample& s) {
       return Dequantize(Transpose(Quantize(s.Input({4, 8}), Bytes(0.002F)), {1, 0}));
     }},
    {"convert_before_concat",
     [](Sample& s) {
       const Values parts{s.Input({Bytes(0.01F, 0), {2, 3}}), s.Input({Bytes(0.03F), {2, 4}})};
       return Make(kConcat, parts, {{kAxis, 1}}, Bytes(0.03F));
     }},
};

Rewrites AllWorkarounds() {
  Rewrites rules = AvoidHtpFaults();
  rules.insert(rules.begin(), OpenLargestBounds());
  return rules;
}

// Applies all workarounds together, as lowering does. Several rules may share a name, so this returns the indices in
// AllWorkarounds of the rules that have the name `wanted` and applied.
std::set<size_t> ApplyWorkarounds(Graph& graph, std::string_view wanted) {
  std::set<size_t> applied;
  Rewrites rules = AllWorkarounds();
  for (size_t i = 0; i < rules.size(); ++i) {
    if (rules[i].name != wanted) continue;
    rules[i].apply = [&applied, i, apply = std::move(rules[i].apply)](Value node) {
      Value result = apply(node);
      if (result && result != node) applied.insert(i);
      return result;
    };
  }
  ApplyRewrites(graph, rules);
  return applied;
}

TEST(Workarounds, EachAppliesAndKeepsTheResult) {
  for (const WorkaroundRow& row : kWorkaroundRows) {
    SCOPED_TRACE(testing::Message() << row.rule << ", row " << &row - kWorkaroundRows);
    Sample s;
    ExpectSameAfter(s, row.build(s), row.levels,
                    [&](Graph& graph) { EXPECT_FALSE(ApplyWorkarounds(graph, row.rule).empty()) << ToString(graph); });
  }
}

TEST(Workarounds, EachHasARow) {
  std::set<size_t> covered;
  for (const WorkaroundRow& row : kWorkaroundRows) {
    Sample s;
    s.graph.outputs = {row.build(s)};
    covered.merge(ApplyWorkarounds(s.graph, row.rule));
  }
  const Rewrites rules = AllWorkarounds();
  for (size_t i = 0; i < rules.size(); ++i) {
    EXPECT_TRUE(covered.contains(i)) << "no row makes rule " << i << ", " << rules[i].name << ", apply";
  }
}

TEST(Workarounds, LargeIntegersAreMovedAsHighAndLowBits) {
  Sample s;
  ExpectSameAfter(s, Concat({RandomInts(s, {2, 3}) + 1, RandomInts(s, {2, 4})}, 1), 0, MoveIntegersInHalves);
  EXPECT_EQ(CountOf(s.graph, kConcat), 2);
}

}  // namespace
}  // namespace hb
