// Operators that move values to positions that follow from shapes and attributes.
#include "onnx/operators/compose.h"
#include "onnx/operators/families.h"

namespace hb::onnx {
namespace {

Value TransposeAxes(Import& op) {
  Value x = Moved(op);
  const Ints forwards = Iota(0, x.rank());
  return Transpose(x, op.List("perm", Ints(forwards.rbegin(), forwards.rend())));
}

Value SliceAxes(Import& op) {
  Value x = Moved(op);
  const Ints starts = ListOrInput(op, "starts", 1), ends = ListOrInput(op, "ends", 2);
  const Ints steps = op.HasInput(4) ? op.ConstantInts(4) : Ints(starts.size(), 1);
  Ints axes = ListOrInput(op, "axes", 3);
  axes = DistinctAxes(axes.empty() ? Iota(0, std::ssize(starts)) : axes, x.rank());
  Require(ends.size() == starts.size() && steps.size() == starts.size() && axes.size() == starts.size(),
          "its starts, ends, axes and steps differ in length");
  Ints ranges;
  for (int64_t dim : x.shape()) ranges.insert(ranges.end(), {0, dim, 1});
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = x.shape()[axes[i]], backwards = steps[i] < 0;
    if (size == 0) continue;
    const auto place = [&](int64_t at, int64_t least) {
      return std::clamp(at < 0 ? at + size : at, least, size - backwards);
    };
    ranges[3 * axes[i]] = place(starts[i], 0);
    ranges[3 * axes[i] + 1] = place(ends[i], -backwards);
    ranges[3 * axes[i] + 2] = std::clamp(steps[i], -size, size);
  }
  return Slice(x, std::move(ranges));
}

Value Concatenate(Import& op) {
  Values parts;
  for (size_t i = 0; i < op.input_count(); ++i) parts.push_back(Moved(op, i));
  const auto differs = [&](Value part) { return part.type().element() != parts[0].type().element(); };
  if (std::any_of(parts.begin(), parts.end(), differs)) parts = op.Inputs();
  Require(!parts.empty(), "it has no inputs");
  const int axis = NormalizeAxis(op.Int("axis"), parts[0].rank());
  // Exporters start a cache from an empty tensor whose other axes need not fit.
  const auto empty = [](Value part) { return part.count() == 0; };
  if (!std::all_of(parts.begin(), parts.end(), empty)) EraseIf(parts, empty);
  return Concat(std::move(parts), axis);
}

Values Split(Import& op) {
  Value x = Moved(op);
  const int axis = NormalizeAxis(op.Int("axis", 0), x.rank());
  const int64_t count = static_cast<int64_t>(op.output_count()), total = x.dim(axis);
  if (count == 0 || op.Int("num_outputs", count) != count) Refuse("num_outputs is not the number of its outputs");
  Ints sizes = ListOrInput(op, "split", 1);
  if (sizes.empty()) {
    Require(op.version() >= 18 || total % count == 0, "{} does not split into {} equal parts", total, count);
    sizes.assign(count, CeilDiv(total, count));
    sizes.back() = total - (count - 1) * sizes[0];
  }
  Values parts;
  int64_t begin = 0;
  for (int64_t size : Sizes(sizes, count, 0, "split")) {
    parts.push_back(Slice(x, axis, begin, begin + size));
    begin += size;
  }
  Require(begin == total, "the parts add up to {}, not {}", begin, total);
  return parts;
}

Value WrapAround(Value x, const Ints& pads) {
  Ints crops = pads;
  for (int64_t& amount : crops) amount = std::min<int64_t>(amount, 0);
  x = Pad(x, crops);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.dim(axis), before = pads[2 * axis] - crops[2 * axis];
    const int64_t after = pads[2 * axis + 1] - crops[2 * axis + 1];
    if (before + after == 0) continue;
    Require(size > 0, "an empty axis cannot wrap");
    Value places = Arange(x.graph(), before + size + after) + (size - before % size);
    x = Gather(x, Binary(Op::kFmod, places, size), axis);
  }
  return x;
}

Value PadAxes(Import& op) {
  Value x = op.Input(0), fill = op.Optional(2);
  const Ints axes = op.HasInput(3) ? DistinctAxes(op.ConstantInts(3), x.rank()) : Iota(0, x.rank());
  const Ints given = Sizes(ListOrInput(op, "pads", 1), 2 * axes.size(), -INT32_MAX, "pads");
  Ints pads(2 * x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    pads[2 * axes[i]] = given[i];
    pads[2 * axes[i] + 1] = given[axes.size() + i];
  }
  const double attribute = op.Real("value", 0);
  const int mode = op.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == 3) return WrapAround(x, pads);
  if (mode != 0) return Pad(x, pads, mode == 1 ? kPadReflect : kPadEdge);
  const auto number = fill && fill.count() ? KnownNumber(fill) : attribute;
  // QNN carries the padding value in 32 bits. One that does not fit, or is not a constant, is filled in by a Select.
  const auto fits = [&](double value) {
    return IsFloat(x.dtype()) ? x.dtype() != DType::kFloat64 || !fill || fill.count() == 0
                              : std::abs(value) <= INT32_MAX;
  };
  if (number && fits(*number)) return Pad(x, pads, kPadConstant, *number);
  Require(fill && fill.count() == 1, "the value to pad with must have one element");
  return Select(Pad(Full(op.graph(), {DType::kBool, x.shape()}, 1), pads), Pad(x, pads), Reshape(fill, {}));
}

Value CenterCropPad(Import& op) {
  Value x = op.Input(0);
  const Ints axes = DistinctAxes(op.List("axes", Iota(0, x.rank())), x.rank());
  const Ints sizes = Sizes(op.ConstantInts(1), axes.size(), 0, "shape");
  Ints pads(2 * x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t change = sizes[i] - x.shape()[axes[i]];
    pads[2 * axes[i]] = change / 2;
    pads[2 * axes[i] + 1] = change - change / 2;
  }
  return Pad(x, pads);
}

template <Op kOp>
Value MoveBlocks(Import& op) {
  Value x = Moved(op);
  RequireRank(x, 4);
  const int64_t block = Size(op.Int("blocksize"), 1, "blocksize");
  const Attrs attrs{{AttrKey::kBlockSize, Ints{block, block}}, {AttrKey::kMode, op.Choice("mode", {"DCR", "CRD"})}};
  return Transpose(Make(kOp, {Transpose(x, kToChannelsLast)}, attrs), kToChannelsFirst);
}

Value Expand(Import& op) {
  const Shape shape = op.ConstantInts(1);
  Verify({DType::kBool, shape});
  return BroadcastTo(Moved(op), shape);
}

}  // namespace

Rows MovementRows() {
  return {
      {"CenterCropPad", 18, CenterCropPad, {1}},
      {"Concat", 4, Concatenate},
      {"DepthToSpace", 1, MoveBlocks<Op::kDepthToSpace>},
      {"Expand", 8, Expand, {1}},
      {"Pad", 2, PadAxes, {1, 3}},
      {"Slice", 1, SliceAxes, {1, 2, 3, 4}},
      {"SpaceToDepth", 1, MoveBlocks<Op::kSpaceToDepth>},
      {"Split", 2, Split, {1}},
      {"Tile", 6, [](Import& op) { return Tile(Moved(op), op.ConstantInts(1)); }, {1}},
      {"Transpose", 1, TransposeAxes},
  };
}

}  // namespace hb::onnx
