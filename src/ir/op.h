// The primitives that the IR's nodes apply, and their attributes. They are QNN's operators in QNN's layouts, plus a few
// in our own op package.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "ir/type.h"

namespace hb {

// The comment on a primitive gives its operands in parentheses, with ? for an optional one, and then its attributes.
// Stored formats hold the names in op_table.cc, not these numbers.
enum class Op : uint8_t {
  kInput,  // index
  kConstant,

  // Elementwise, with NumPy broadcasting. Operands have one type; tests and logic give bool.
  kAbs,
  kNeg,
  kSign,
  kCeil,
  kFloor,
  kRound,  // ties to even
  kExp,
  kLog,
  kSqrt,
  kRsqrt,
  kSin,
  kCos,
  kAsin,
  kAtan,
  kErf,
  kRelu,
  kSigmoid,
  kTanh,
  kGelu,  // the exact one, by erf
  kHardSwish,
  kSoftplus,
  kElu,   // alpha
  kClip,  // min_value, max_value
  kNot,
  kIsNan,
  kAdd,
  kSub,
  kMul,
  kDiv,   // integers round towards zero
  kFmod,  // has the sign of the dividend
  kPow,
  kMin,
  kMax,
  kPrelu,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kAnd,
  kOr,
  kXor,
  kBitAnd,
  kBitOr,
  kBitXor,
  kShiftLeft,
  kShiftRight,
  kSelect,  // (condition, if true, if false)
  kCast,
  kQuantize,
  kDequantize,
  kConvert,  // from one quantization to another

  // Data movement. A negative index counts from the end; one out of range is an error.
  kReshape,          // shape
  kTranspose,        // perm
  kSlice,            // ranges: begin, end and step for each axis, with no negative counting
  kConcat,           // axis
  kTile,             // multiples
  kPad,              // pad_amount: before and after for each axis; scheme; pad_constant_value, dequantized
  kGather,           // (data, indices); axis
  kGatherElements,   // (data, indices); axis
  kGatherNd,         // (data, indices); batch_dims
  kScatterElements,  // (data, indices, updates); axis, reduction
  kScatterNd,        // (data, indices, updates); reduction
  kSpaceToDepth,     // NHWC; block_size, mode
  kDepthToSpace,     // NHWC; block_size, mode

  // Along axes.
  kReduceSum,  // axes, keep_dims
  kReduceMean,
  kReduceMax,
  kReduceMin,
  kReduceProd,
  kArgMax,  // axis, keep_dims; the first of equals, as int32
  kArgMin,
  kCumSum,        // axis, exclusive, reverse
  kTopK,          // k; the largest along the last axis, in order; the first of equals comes first
  kTopKIndices,   // k; the indices of kTopK's values, as int32
  kSoftmax,       // axis
  kLogSoftmax,    // axis
  kLayerNorm,     // (x, gamma, beta); axes, which are the last ones; epsilon
  kRmsNorm,       // (x, gamma, beta?); axes, epsilon
  kInstanceNorm,  // (x NHWC, gamma, beta); epsilon
  kGroupNorm,     // the same; group. Gamma and beta are by channel.

  // Images are NHWC and filters are [height, width, inputs per group, outputs]. pad_amount is top, bottom, left, right.
  kConv,            // (x, filter, bias?); stride, pad_amount, dilation, group
  kTransposeConv,   // (x, filter, bias?); stride, pad_amount, output_padding, group
  kMaxPool,         // filter_size, stride, pad_amount
  kAvgPool,         // filter_size, stride, pad_amount, count_pad_for_edges
  kResizeBilinear,  // shape, align_corners, half_pixel_centers
  kResizeNearest,   // the same
  // These two are for the NPU. For our CPU backend their operators are composed from other primitives.
  kGridSample,  // (x, grid [batch, height, width, 2] of x and y from -1 to 1); align_corners, mode, padding_mode
  kLrn,         // x / (bias + alpha * the sum of squares within `radius` channels) ^ beta; region, which is 0

  kMatMul,  // (a, b, bias [N]?); transpose_in0, transpose_in1. Ranks from 2; leading axes broadcast.
  // (x [..., K], packed uint8 [N, blocks, block_size * bits / 8], scales [N, blocks], zero points as floats
  // [N, blocks], bias [N]?); bits, block_size, rounds_input. The low bits of a byte come first.
  // blocks = ceil(K / block_size). With rounds_input, a backend may round each block of x to int8.
  kBlockMatMul,

  // Only our CPU backend takes these. They keep memory small where QNN's operators would need an unrolled loop or a
  // mask of queries by keys.
  kLoop,        // (body, states..., scanned..., invariants...); rounds, states, scanned. See ir/loop.h.
  kLoopResult,  // (loop); shape; offset, in units of kLoopAlignment. Extracts one result from a loop's bytes.
  // (x, first, last); zero_if_hidden. Softmax along the last axis, over the indices from `first` to `last` alone; the
  // others get zero. The bounds are int32 and broadcast to x, with a last axis of one. A row that has no index there,
  // or only minus infinity, is NaN, or zeros if the flag is set.
  kWindowSoftmax,
  // (queries, cached keys, cached values, extents, starts, spans, keys?, values?, bias?); scale, softcap,
  // zero_if_hidden. See ir/attention.h.
  kAttention,
  kCount
};

// The names of attributes.
enum class AttrKey : uint8_t {
  kIndex,
  kShape,
  kAlpha,
  kMinValue,
  kMaxValue,
  kPerm,
  kRanges,
  kAxis,
  kAxes,
  kKeepDims,
  kMultiples,
  kPadAmount,
  kScheme,
  kPadValue,
  kBatchDims,
  kReduction,
  kBlockSize,
  kMode,
  kExclusive,
  kReverse,
  kK,
  kEpsilon,
  kStride,
  kDilation,
  kGroup,
  kOutputPadding,
  kFilterSize,
  kCountPad,
  kAlignCorners,
  kHalfPixel,
  kTransposeA,
  kTransposeB,
  kBits,
  kRounds,
  kStates,
  kScanned,
  kOffset,
  kZeroIfHidden,
  kPaddingMode,
  kBeta,
  kBias,
  kRadius,
  kRegion,
  kScale,
  kSoftcap,
  kRoundsInput,
  kNone
};

// Values of attributes, numbered as in QNN.
enum PadScheme : int { kPadConstant = 0, kPadSymmetric = 1, kPadReflect = 2, kPadEdge = 3 };
enum Reduction : int { kReplace = 0, kReduceByAdd = 1, kReduceByMul = 2, kReduceByMax = 3, kReduceByMin = 4 };
enum BlockOrder : int { kDepthColumnRow = 0, kColumnRowDepth = 1 };
enum SampleMode : int { kSampleLinear = 0, kSampleNearest = 1 };
enum SamplePadding : int { kSampleZeros = 0, kSampleBorder = 1, kSampleReflection = 2 };

struct Attr {
  AttrKey key;
  int64_t integer = 0;
  double real = 0;
  Ints list;

  Attr(AttrKey name, std::integral auto value) : key(name), integer(value) {}
  Attr(AttrKey name, std::floating_point auto value) : key(name), real(value) {}
  Attr(AttrKey name, Ints values) : key(name), list(std::move(values)) {}
  bool operator==(const Attr&) const = default;
};

// A node's attributes. One that is absent reads as zero or empty.
struct Attrs {
  std::vector<Attr> items;

  Attrs() = default;
  Attrs(std::initializer_list<Attr> list) : items(list) {}

  int64_t Int(AttrKey key) const { return Find(key).integer; }
  double Real(AttrKey key) const { return Find(key).real; }
  const Ints& List(AttrKey key) const { return Find(key).list; }
  // A copy in which `attr` is added, or replaces the attribute of the same key.
  Attrs With(Attr attr) const;
  bool operator==(const Attrs&) const = default;

 private:
  const Attr& Find(AttrKey key) const {
    for (const Attr& attr : items) {
      if (attr.key == key) return attr;
    }
    static const Attr kAbsent(AttrKey::kNone, 0);
    return kAbsent;
  }
};

// One application of a primitive, with its types but without a graph. Reference kernels take this in place of a node.
struct Call {
  Op op;
  Attrs attrs;
  std::vector<TensorType> inputs;
  TensorType output;
};

}  // namespace hb
