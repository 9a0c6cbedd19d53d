// Workarounds for the gathers, scatters, slices and padding that HTP mishandles.
#include "ir/expand.h"
#include "ir/ops.h"
#include "passes/htp/bounds.h"
#include "passes/htp/workarounds/workarounds.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

// On HTP, a negative index gathers zeros or scatters nothing, so the axis's size is added to it first.
Value WrapIndices(Value node) {
  Values inputs = node->inputs;
  inputs[1] = WrappedIndices(node);
  return inputs == node->inputs ? Value() : CloneWith(node, std::move(inputs));
}

// HTP does not compile a Slice with a negative step, nor one of integers with any step but one. A Gather replaces it.
Value StepByGather(Value node) {
  const bool is_integer = node.dtype() == DType::kInt32 && !node.quant();
  Ints ranges = node.attrs().List(kRanges);
  for (int axis = 0; axis < node.rank(); ++axis) {
    int64_t* range = &ranges[3 * axis];
    if (range[2] == 1 || (range[2] > 0 && !is_integer)) continue;
    Ints picks = Iota(0, node.dim(axis));
    for (int64_t& pick : picks) pick = range[0] + pick * range[2];
    std::tie(range[0], range[1], range[2]) = std::tuple(0, node.dim(axis), 1);
    return Slice(Gather(node.input(0), picks, axis), ranges);
  }
  return {};
}

// HTP can give garbage when it gathers integers along an inner axis, so that axis is moved to the front first.
Value GatherRows(Value node) {
  const int axis = static_cast<int>(node.attrs().Int(kAxis));
  const Shape around = AroundAxis(node.input(0).shape(), axis);
  if (IsFloat(node.dtype()) || node.quant() || around[0] == 1 || around[2] == 1) return {};
  Value rows = Reshape(MoveAxis(Reshape(node.input(0), around), 1, 0), {around[1], around[0] * around[2]});
  const int64_t count = node.input(1).count();
  rows = Reshape(Gather(rows, Reshape(node.input(1), {count}), 0), {count, around[0], around[2]});
  return Reshape(MoveAxis(rows, 0, 1), node.shape());
}

// HTP gives garbage when it gathers 32 or more contiguous runs of 8, 16 or 32 bytes, unless they hold floats. So each
// run is padded by one element, which is sliced off afterwards.
Value GatherLongerRuns(Value node) {
  Value x = node.input(0), indices = node.input(1);
  const Shape around = AroundAxis(x.shape(), static_cast<int>(node.attrs().Int(kAxis)));
  const int64_t bytes = around[2] * static_cast<int64_t>(SizeOf(x.dtype()));
  if (IsFloat(x.dtype()) || indices.count() < 32 || !Contains({8, 16, 32}, bytes)) return {};
  if (x.quant() && x.quant()->per_axis()) return InFloat(node);
  Value runs = Gather(PadAxis(Reshape(x, around), 2, 1, 0), Reshape(indices, {indices.count()}), 1);
  Value y = Reshape(Slice(runs, 2, 1, runs.dim(2)), node.shape());
  return KeepsQuant(node, kGather) ? y : Requantize(y, node.type().element());
}

// HTP gets a long gather of bytes along the last axis wrong, from the second row on, if the rows have an odd length. It
// is right along an inner axis, so an axis of size one is added behind.
Value GatherOddRows(Value node) {
  constexpr int64_t kMostSafeIndices = 128;
  Value x = node.input(0), indices = node.input(1);
  if (SizeOf(x.dtype()) != 1 || node.attrs().Int(kAxis) != x.rank() - 1 || x.dim(-1) % 2 == 0 ||
      x.count() == x.dim(-1) || indices.count() <= kMostSafeIndices) {
    return {};
  }
  if (x.quant() && x.quant()->per_axis()) return InFloat(node);
  const Values operands{Reshape(x, AroundAxis(x.shape(), x.rank() - 1)), Reshape(indices, {indices.count()})};
  return Reshape(CloneWith(node, operands, node.attrs().With({kAxis, 1})), node.shape());
}

// HTP's GatherNd reads from the wrong indices of most tensors that another operator has written, so it is decomposed.
Value GatherNdByRows(Value node) {
  Value y = expand::GatherNd(node);
  return KeepsQuant(node, kGatherNd) ? y : Requantize(y, node.type().element());
}

// For a Pad that reflects or repeats the border, HTP ignores a change of quantization, so that becomes a node of its
// own. HTP also gets such a Pad wrong for integers and along the first and last axes, and in edge mode it fills some
// corners wrongly. Those cases are decomposed.
Value PadByRepeating(Value node) {
  Value x = node.input(0);
  if (x.type().element() != node.type().element()) {
    return Requantize(Make(kPad, {x}, node.attrs()), node.type().element());
  }
  return node.attrs().Int(kScheme) == kPadEdge || !IsFloatOrQuantized(x) || x.dim(-1) != node.dim(-1) ||
                 x.dim(0) != node.dim(0)
             ? expand::Pad(node)
             : Value();
}

// When HTP pads the last axis only at its end, it can leave stale memory there, and its compiler undoes a Transpose, a
// Concat or a Slice that is put in to avoid that. So a 1x1 convolution appends an image's zero channels. Any other
// padding is put at the start of the axis, and a Gather moves it to the end.
Value PadLastAxis(Value node) {
  if (node.attrs().Int(kScheme) != kPadConstant) return PadByRepeating(node);
  Ints pads = node.attrs().List(kPadAmount);
  const int64_t after = pads.back();
  if (pads.end()[-2] > 0 || after == 0) return {};
  if (Value x = node.input(0); x.rank() == 4 && IsFloatOrPerTensor(x) && IsFloatOrPerTensor(node) &&
                               node.attrs().Real(kPadValue) == 0 && node.dim(3) <= kMaxPickedChannels) {
    if (!KeepsQuant(node, kPad)) x = Requantize(x, node.type().element());
    return Pad(PickChannels(x, Join(Iota(0, x.dim(3)), Ints(after, -1))), With(pads, 7, 0));
  }
  std::swap(pads.end()[-2], pads.back());
  Value padded = Make(kPad, node->inputs, node.attrs().With({kPadAmount, pads}), node.type().element());
  return Gather(padded, Join(Iota(after, node.dim(-1)), Ints(after, 0)), -1);
}

// HTP's compiler merges a Slice of integers into the Pad after it, and gets both wrong. A Fence keeps them apart.
Value FenceBeforePad(Value node) {
  Value source = node.input(0);
  while (source.is(kReshape)) source = source.input(0);
  if (node.dtype() != DType::kInt32 || node.quant() || !source.is(kSlice)) return {};
  return CloneWith(node, {Fence(node.input(0))});
}

// HTP's compiler merges a Pad into a Slice with a step after it, and can then read other values for the padding. A
// Fence keeps them apart.
Value FenceBeforeStep(Value node) {
  Value source = node.input(0);
  while (source.is(kReshape) || source.is(kTranspose)) source = source.input(0);
  if (!source.is(kPad) || !IsFloatOrPerTensor(node.input(0))) return {};
  for (int axis = 0; axis < node.rank(); ++axis) {
    if (node.attrs().List(kRanges)[3 * axis + 2] > 1) return CloneWith(node, {Fence(node.input(0))});
  }
  return {};
}

// Whether `x` is a Slice that skips the start of the width.
bool IsInnerSlice(Value x) {
  return x.is(kSlice) && x.rank() > 2 && IsFloatOrPerTensor(x) && x.attrs().List(kRanges)[3 * (x.rank() - 2)] > 0;
}

// HTP can read the wrong rows in arithmetic on two such slices. Fences copy them first.
Value FenceInnerSlices(Value node) {
  if (!std::ranges::all_of(node->inputs, IsInnerSlice)) return {};
  return CloneWith(node, {Fence(node.input(0)), Fence(node.input(1))});
}

// HTP's compiler drops a Transpose from [1, n, 1, n] to [1, 1, n, n] if a Reshape follows. It keeps a matrix's.
Value TransposeSquare(Value node) {
  Value x = node.input(0);
  const int64_t side = x.dim(-1);
  if (x.shape() != Shape{1, side, 1, side} || node.shape() != Shape{1, 1, side, side} ||
      node.attrs().List(kPerm)[3] != 1) {
    return {};
  }
  if (x.quant() && x.quant()->per_axis()) return InFloat(node);
  return Reshape(CloneWith(node, {Reshape(x, {side, side})}, {{kPerm, Ints{1, 0}}}), node.shape());
}

}  // namespace

Value WrappedIndices(Value node) {
  Value indices = node.input(1);
  if (IsNeverNegative(indices)) return indices;
  const bool by_tuple = node.is(kScatterNd);
  const int64_t first = by_tuple ? 0 : node.attrs().Int(kAxis), count = by_tuple ? indices.dim(-1) : 1;
  Value sizes =
      IntTensor(node.graph(), count > 1 ? Shape{count} : Shape{}, Part(node.input(0).shape(), first, first + count));
  return Select(Less(indices, 0), indices + sizes, indices);
}

Rewrites AvoidHtpMovementFaults() {
  return {{"step_by_gather", {kSlice}, StepByGather},
          {"gather_rows", {kGather}, GatherRows},
          {"gather_longer_runs", {kGather}, GatherLongerRuns},
          {"gather_odd_rows", {kGather}, GatherOddRows},
          {"fence_inner_slices", {kAdd, kSub, kMul, kDiv}, FenceInnerSlices},
          {"fence_before_step", {kSlice}, FenceBeforeStep},
          {"transpose_square", {kTranspose}, TransposeSquare},
          {"gather_nd_by_rows", {kGatherNd}, GatherNdByRows},
          {"pad_last_axis", {kPad}, PadLastAxis},
          {"fence_before_pad", {kPad}, FenceBeforePad}};
}

Rewrite GuardHtpIndices() {
  return {"wrap_indices", {kGather, kGatherElements, kScatterElements, kScatterNd}, WrapIndices};
}

}  // namespace hb
