// Exporters decompose some operators on images into reshapes, transposes and gathers, which cost the NPU up to a
// hundred times as much as its own operators. These rules recognize them.
#include <bit>
#include <numeric>

#include "ir/ops.h"
#include "passes/htp/optimize/optimize.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

// The channel-first image whose axes were split for this transpose to reorder, or null.
Value SplitImage(Value transpose) {
  Value split = transpose.input(0);
  if (!KeepsQuant(transpose, kTranspose) || !KeepsQuant(split, kReshape) || split.rank() < 5) return {};
  Value image = split.input(0);
  return image.rank() == 4 && image.dim(0) == split.dim(0) && IsFloatOrPerTensor(image) ? image : Value();
}

Value ShuffleChannels(Value transpose) {
  Value image = SplitImage(transpose);
  if (!image || transpose.attrs().List(kPerm) != Ints{0, 2, 1, 3, 4} ||
      Part(transpose.shape(), 3) != Part(image.shape(), 2) || image.dim(1) > kMaxPickedChannels) {
    return {};
  }
  const int64_t groups = transpose.dim(2);
  Ints sources = Iota(0, image.dim(1));
  for (int64_t& source : sources) source = source % groups * transpose.dim(1) + source / groups;
  return Reshape(Transpose(Gather(Transpose(image, kToChannelsLast), sources, 3), kToChannelsFirst), transpose.shape());
}

Value ShufflePixels(Value transpose) {
  struct Spelling {
    Op op;
    BlockOrder order;
    Ints perm;
    int block_rows, block_columns;  // the axes of the split image
  };
  static const Spelling kSpellings[] = {{kDepthToSpace, kColumnRowDepth, {0, 1, 4, 2, 5, 3}, 2, 3},
                                        {kDepthToSpace, kDepthColumnRow, {0, 3, 4, 1, 5, 2}, 1, 2},
                                        {kSpaceToDepth, kColumnRowDepth, {0, 1, 3, 5, 2, 4}, 3, 5},
                                        {kSpaceToDepth, kDepthColumnRow, {0, 3, 5, 1, 2, 4}, 3, 5}};
  Value image = SplitImage(transpose);
  const auto* found = std::ranges::find(kSpellings, transpose.attrs().List(kPerm), &Spelling::perm);
  if (!image || found == std::end(kSpellings)) return {};
  const Shape& split = transpose.input(0).shape();
  const Shape plane = found->op == kDepthToSpace ? Part(split, 4) : Shape{split[2] * split[3], split[4] * split[5]};
  const Ints block{split[found->block_rows], split[found->block_columns]};
  if (plane != Part(image.shape(), 2) || block[0] != block[1] || block[0] == 1) return {};
  Value moved = Make(found->op, {Transpose(image, kToChannelsLast)}, {{kBlockSize, block}, {kMode, int{found->order}}});
  return Reshape(Transpose(moved, kToChannelsFirst), transpose.shape());
}

bool PicksByConstant(Value node, int axis) {
  return KeepsQuant(node, kGather) && node.rank() == 4 && node.attrs().Int(kAxis) == axis && IsFloatOrPerTensor(node) &&
         node.input(1).is_constant() && node.input(1).rank() == 1;
}

// Whether the NPU's nearest-neighbor resize would pick the same pixels along `axis` as `gather`, however it rounds.
bool PicksNearest(Value gather, int axis, bool half_pixel) {
  const int64_t from = gather.input(0).dim(axis), to = gather.dim(axis);
  const bool is_exact = std::has_single_bit(static_cast<uint64_t>(to / std::gcd(from, to)));
  const Ints picks = ReadInts(gather.input(1));
  for (int64_t i = 0; i < to; ++i) {
    const int64_t doubled = (2 * i + half_pixel) * from;
    const bool is_on_an_edge = doubled > 0 && doubled % (2 * to) == 0;
    if (picks[i] != doubled / (2 * to) || (is_on_an_edge && !is_exact)) return false;
  }
  return true;
}

Value ResizeByNearest(Value rows) {
  Value columns = rows.input(0);
  if (!PicksByConstant(rows, 1) || !PicksByConstant(columns, 2)) return {};
  for (const bool half_pixel : {false, true}) {
    if (!PicksNearest(rows, 1, half_pixel) || !PicksNearest(columns, 2, half_pixel)) continue;
    return Make(kResizeNearest, {columns.input(0)},
                {{kShape, rows.shape()}, {kAlignCorners, false}, {kHalfPixel, half_pixel}});
  }
  return {};
}

Value GatherChannels(Value gather) {
  Value x = gather.input(0);
  if (!PicksByConstant(gather, 3) || std::max(x.dim(3), gather.dim(3)) > kMaxPickedChannels) return {};
  Ints sources = ReadInts(gather.input(1));
  for (int64_t& source : sources) {
    if (source < 0) source += x.dim(3);
    if (source < 0 || source >= x.dim(3)) return {};
  }
  return PickChannels(x, sources);
}

}  // namespace

Rewrites RecognizeShuffles() {
  return {{"channel_shuffle", {kTranspose}, ShuffleChannels}, {"pixel_shuffle", {kTranspose}, ShufflePixels}};
}

Rewrites ReplaceGathers() {
  return {{"resize_nearest", {kGather}, ResizeByNearest}, {"channels_by_product", {kGather}, GatherChannels}};
}

}  // namespace hb
