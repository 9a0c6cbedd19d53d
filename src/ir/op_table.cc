#include "ir/op_table.h"

#include <array>
#include <unordered_map>

#include "ir/expand.h"
#include "ir/reference.h"
#include "ir/shape_rules.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;
constexpr int kMany = 1 << 20;
constexpr size_t kOpCount = static_cast<size_t>(Op::kCount);

OpDef Unary(Op op, std::string_view name, std::vector<Param> params = {}, Value (*expand)(Value) = nullptr,
            unsigned traits = 0) {
  return {op, name, 1, 1, kElementwise | traits, rule::Elementwise, reference::Elementwise, std::move(params), expand};
}

OpDef Binary(Op op, std::string_view name, unsigned traits = 0, Value (*expand)(Value) = nullptr) {
  return {op, name, 2, 2, kElementwise | traits, rule::Elementwise, reference::Elementwise, {}, expand};
}

OpDef Test(Op op, std::string_view name, unsigned traits = 0) {
  return {op, name, 2, 2, kElementwise | traits, rule::Test, reference::Elementwise};
}

OpDef Conversion(Op op, std::string_view name) {
  return {op, name, 1, 1, kElementwise | kDeclaresType, rule::Elementwise, reference::Convert};
}

OpDef Reducer(Op op, std::string_view name, unsigned traits = 0) {
  return {op,
          name,
          1,
          1,
          traits,
          rule::Reduce,
          reference::Reduce,
          {{kAxes, ParamEncoding::kList}, {kKeepDims, ParamEncoding::kBool}}};
}

std::vector<OpDef> Rows() {
  const Param axis{kAxis, ParamEncoding::kUInt32}, keep_dims{kKeepDims, ParamEncoding::kBool},
      stride{kStride, ParamEncoding::kList}, pads{kPadAmount, ParamEncoding::kPairs},
      group{kGroup, ParamEncoding::kUInt32, 1}, window{kFilterSize, ParamEncoding::kList},
      epsilon{kEpsilon, ParamEncoding::kFloat, 0.001}, axes{kAxes, ParamEncoding::kList},
      reduction{kReduction, ParamEncoding::kUInt32}, block{kBlockSize, ParamEncoding::kList},
      mode{kMode, ParamEncoding::kUInt32}, shape{kShape, ParamEncoding::kNone},
      last_axis{kAxis, ParamEncoding::kUInt32, -1};
  // clang-format off
  return {
      {kInput, "Input"},
      {kConstant, "Constant"},

      Unary(kAbs, "ElementWiseAbs", {}, expand::Abs),
      Unary(kNeg, "ElementWiseNeg", {}, expand::Neg),
      Unary(kSign, "ElementWiseSign", {}, expand::Sign),
      Unary(kCeil, "ElementWiseCeil"),
      Unary(kFloor, "ElementWiseFloor"),
      Unary(kRound, "ElementWiseRound"),
      Unary(kExp, "ElementWiseExp"),
      Unary(kLog, "ElementWiseLog"),
      Unary(kSqrt, "ElementWiseSquareRoot"),
      Unary(kRsqrt, "ElementWiseRsqrt", {}, expand::Rsqrt),
      Unary(kSin, "ElementWiseSin"),
      Unary(kCos, "ElementWiseCos"),
      Unary(kAsin, "ElementWiseAsin", {}, expand::Asin),
      Unary(kAtan, "ElementWiseAtan"),
      Unary(kErf, "Erf", {}, expand::Erf, kOwnPackage),
      Unary(kRelu, "Relu", {}, expand::Relu),
      Unary(kSigmoid, "Sigmoid"),
      Unary(kTanh, "Tanh"),
      Unary(kGelu, "Gelu", {}, expand::Gelu),
      Unary(kHardSwish, "HardSwish", {}, expand::HardSwish),
      Unary(kSoftplus, "ElementWiseSoftplus", {}, expand::Softplus),
      Unary(kElu, "Elu", {{kAlpha, ParamEncoding::kFloat, 1}}, expand::Elu),
      Unary(kClip, "ReluMinMax", {{kMinValue, ParamEncoding::kFloat}, {kMaxValue, ParamEncoding::kFloat}}, expand::Clip),
      Unary(kNot, "ElementWiseNot"),
      {kIsNan, "IsNan", 1, 1, kElementwise, rule::Test, reference::Elementwise, {}, expand::IsNan},
      Binary(kAdd, "ElementWiseAdd", kCommutative),
      Binary(kSub, "ElementWiseSubtract"),
      Binary(kMul, "ElementWiseMultiply", kCommutative),
      Binary(kDiv, "ElementWiseDivide"),
      Binary(kFmod, "ElementWiseFmod", 0, expand::Fmod),
      Binary(kPow, "ElementWisePower"),
      Binary(kMin, "ElementWiseMinimum", kCommutative, expand::MinOrMax),
      Binary(kMax, "ElementWiseMaximum", kCommutative, expand::MinOrMax),
      Binary(kPrelu, "Prelu", 0, expand::Prelu),
      Test(kEqual, "ElementWiseEqual", kCommutative),
      Test(kNotEqual, "ElementWiseNotEqual", kCommutative),
      Test(kLess, "ElementWiseLess"),
      Test(kLessEqual, "ElementWiseLessEqual"),
      Test(kGreater, "ElementWiseGreater"),
      Test(kGreaterEqual, "ElementWiseGreaterEqual"),
      Test(kAnd, "ElementWiseAnd", kCommutative),
      Test(kOr, "ElementWiseOr", kCommutative),
      Test(kXor, "ElementWiseXor", kCommutative),
      Binary(kBitAnd, "BitAnd", kCommutative | kOwnPackage),
      Binary(kBitOr, "BitOr", kCommutative | kOwnPackage),
      Binary(kBitXor, "BitXor", kCommutative | kOwnPackage),
      Binary(kShiftLeft, "ShiftLeft", kOwnPackage),
      Binary(kShiftRight, "ShiftRight", kOwnPackage),
      {kSelect, "ElementWiseSelect", 3, 3, kElementwise, rule::Select, reference::Elementwise},
      Conversion(kCast, "Cast"),
      Conversion(kQuantize, "Quantize"),
      Conversion(kDequantize, "Dequantize"),
      Conversion(kConvert, "Convert"),

      {kReshape, "Reshape", 1, 1, kMovesValues, rule::Reshape, reference::Reshape, {shape}},
      {kTranspose, "Transpose", 1, 1, kMovesValues, rule::Transpose, reference::Transpose, {{kPerm, ParamEncoding::kList}}},
      {kSlice, "StridedSlice", 1, 1, kMovesValues, rule::Slice, reference::Slice, {{kRanges, ParamEncoding::kIntTriples}}},
      {kConcat, "Concat", 1, kMany, 0, rule::Concat, reference::Concat, {last_axis}},
      {kTile, "Tile", 1, 1, kMovesValues, rule::Tile, reference::Tile, {{kMultiples, ParamEncoding::kList}}},
      {kPad, "Pad", 1, 1, 0, rule::Pad, reference::Pad, {pads, {kScheme, ParamEncoding::kUInt32}, {kPadValue, ParamEncoding::kAsInput}},
       expand::Pad},
      {kGather, "Gather", 2, 2, kMovesValues, rule::Gather, reference::Gather, {{kAxis, ParamEncoding::kInt32}}},
      {kGatherElements, "GatherElements", 2, 2, kMovesValues, rule::GatherElements, reference::GatherElements, {axis},
       expand::GatherElements},
      {kGatherNd, "GatherNd", 2, 2, kMovesValues, rule::GatherNd, reference::GatherNd, {{kBatchDims, ParamEncoding::kUInt32}},
       expand::GatherNd},
      {kScatterElements, "ScatterElements", 3, 3, 0, rule::ScatterElements, reference::ScatterElements,
       {axis, reduction}},
      {kScatterNd, "ScatterNd", 3, 3, 0, rule::ScatterNd, reference::ScatterNd, {reduction}},
      {kSpaceToDepth, "SpaceToDepth", 1, 1, kMovesValues, rule::SpaceToDepth, nullptr, {block, mode},
       expand::SpaceToDepth},
      {kDepthToSpace, "DepthToSpace", 1, 1, kMovesValues, rule::DepthToSpace, nullptr, {block, mode},
       expand::DepthToSpace},

      Reducer(kReduceSum, "ReduceSum"),
      Reducer(kReduceMean, "ReduceMean"),
      Reducer(kReduceMax, "ReduceMax"),
      Reducer(kReduceMin, "ReduceMin"),
      Reducer(kReduceProd, "ReduceProd"),
      {kArgMax, "Argmax", 1, 1, 0, rule::ArgExtreme, reference::ArgExtreme, {axis, keep_dims}},
      {kArgMin, "Argmin", 1, 1, 0, rule::ArgExtreme, reference::ArgExtreme, {axis, keep_dims}},
      {kCumSum, "CumulativeSum", 1, 1, 0, rule::AlongAxis, reference::CumSum,
       {axis, {kExclusive, ParamEncoding::kBool}, {kReverse, ParamEncoding::kBool}}},
      {kTopK, "TopK", 1, 1, 0, rule::TopK, reference::TopK, {{kK, ParamEncoding::kUInt32}}},
      {kTopKIndices, "TopKIndices", 1, 1, 0, rule::TopKIndices, reference::TopK, {{kK, ParamEncoding::kUInt32}}},
      {kSoftmax, "Softmax", 1, 1, 0, rule::AlongAxis, reference::Softmax, {last_axis}},
      {kLogSoftmax, "LogSoftmax", 1, 1, 0, rule::AlongAxis, reference::Softmax, {last_axis}, expand::LogSoftmax},
      {kLayerNorm, "LayerNorm", 3, 3, 0, rule::Norm, reference::Norm, {axes, epsilon}, expand::Norm},
      {kRmsNorm, "RmsNorm", 2, 3, 0, rule::Norm, reference::Norm, {axes, epsilon}, expand::Norm},
      {kInstanceNorm, "InstanceNorm", 3, 3, 0, rule::InstanceNorm, nullptr, {{kEpsilon, ParamEncoding::kFloat, 1e-12}},
       expand::Norm},
      {kGroupNorm, "GroupNorm", 3, 3, 0, rule::GroupNorm, nullptr, {{kEpsilon, ParamEncoding::kFloat, 1e-5}, group},
       expand::GroupNorm},

      {kConv, "Conv2d", 2, 3, 0, rule::Conv, reference::Conv, {stride, pads, {kDilation, ParamEncoding::kList}, group}},
      {kTransposeConv, "TransposeConv2d", 2, 3, 0, rule::TransposeConv, nullptr,
       {stride, pads, {kOutputPadding, ParamEncoding::kList}, group}, expand::TransposeConv},
      {kMaxPool, "PoolMax2d", 1, 1, kMovesValues, rule::Pool, reference::Pool, {window, stride, pads}},
      {kAvgPool, "PoolAvg2d", 1, 1, 0, rule::Pool, reference::Pool, {window, stride, pads, {kCountPad, ParamEncoding::kBool}}},
      {kResizeBilinear, "ResizeBilinear", 1, 1, 0, rule::Resize, nullptr,
       {shape, {kAlignCorners, ParamEncoding::kBool}, {kHalfPixel, ParamEncoding::kBool}}, expand::ResizeBilinear},
      {kResizeNearest, "ResizeNearestNeighbor", 1, 1, kMovesValues, rule::Resize, nullptr,
       {shape, {kAlignCorners, ParamEncoding::kBool}, {kHalfPixel, ParamEncoding::kBool}}, expand::ResizeNearest},
      {kGridSample, "GridSample", 2, 2, 0, rule::GridSample, reference::GridSample,
       {{kAlignCorners, ParamEncoding::kBool}, mode, {kPaddingMode, ParamEncoding::kUInt32}}, expand::GridSample},
      {kLrn, "Lrn", 1, 1, 0, rule::Lrn, nullptr,
       {{kAlpha, ParamEncoding::kFloat, 1}, {kBeta, ParamEncoding::kFloat, 0.5}, {kBias, ParamEncoding::kFloat, 1},
        {kRadius, ParamEncoding::kInt32}, {kRegion, ParamEncoding::kUInt32}}, expand::Lrn},
      {kMatMul, "MatMul", 2, 3, 0, rule::MatMul, reference::MatMul,
       {{kTransposeA, ParamEncoding::kBool}, {kTransposeB, ParamEncoding::kBool}}},
      {kBlockMatMul, "BlockMatMul", 4, 5, kOwnPackage, rule::BlockMatMul, nullptr,
       {{kBits, ParamEncoding::kUInt32}, {kBlockSize, ParamEncoding::kUInt32}, {kRoundsInput, ParamEncoding::kBool}},
       expand::BlockMatMul},
      {kLoop, "Loop", 1, kMany, kOwnPackage, rule::Loop, reference::Loop,
       {{kRounds, ParamEncoding::kUInt32}, {kStates, ParamEncoding::kUInt32}, {kScanned, ParamEncoding::kUInt32}}},
      {kLoopResult, "LoopResult", 1, 1, kOwnPackage | kDeclaresType, rule::LoopResult, reference::LoopResult,
       {shape, {kOffset, ParamEncoding::kUInt32}}},
      {kWindowSoftmax, "WindowSoftmax", 3, 3, kOwnPackage, rule::WindowSoftmax, reference::WindowSoftmax,
       {{kZeroIfHidden, ParamEncoding::kBool}}},
      {kAttention, "CachedAttention", 6, 9, kOwnPackage, rule::Attention, reference::Attention,
       {{kScale, ParamEncoding::kFloat, 1}, {kSoftcap, ParamEncoding::kFloat}, {kZeroIfHidden, ParamEncoding::kBool}}},
  };
  // clang-format on
}

const std::array<OpDef, kOpCount>& Table() {
  static const auto table = [] {
    std::array<OpDef, kOpCount> by_op{};
    for (OpDef& row : Rows()) by_op[static_cast<size_t>(row.op)] = std::move(row);
    return by_op;
  }();
  return table;
}

}  // namespace

const OpDef& Def(Op op) { return Table()[static_cast<size_t>(op)]; }

const OpDef* FindOp(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const OpDef*> map;
    for (const OpDef& row : Table()) map[row.name] = &row;
    return map;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

std::string_view NameOf(AttrKey key) {
  // clang-format off
  static constexpr std::string_view kNames[] = {
      "index", "shape", "alpha", "min_value", "max_value", "perm", "ranges", "axis", "axes", "keep_dims", "multiples",
      "pad_amount", "scheme", "pad_constant_value", "batch_dims", "reduction", "block_size", "mode", "exclusive",
      "reverse", "k", "epsilon", "stride", "dilation", "group", "output_padding", "filter_size", "count_pad_for_edges",
      "align_corners", "half_pixel_centers", "transpose_in0", "transpose_in1", "bits", "rounds", "states", "scanned",
      "offset", "zero_if_hidden", "padding_mode", "beta", "bias", "radius", "region", "scale", "softcap", "rounds_input"};
  // clang-format on
  static_assert(std::size(kNames) == static_cast<size_t>(AttrKey::kNone));
  return kNames[static_cast<size_t>(key)];
}

Attrs Attrs::With(Attr attr) const {
  Attrs copy = *this;
  const auto old = std::find_if(copy.items.begin(), copy.items.end(), [&](Attr& item) { return item.key == attr.key; });
  if (old == copy.items.end()) {
    copy.items.push_back(std::move(attr));
  } else {
    *old = std::move(attr);
  }
  return copy;
}

}  // namespace hb
