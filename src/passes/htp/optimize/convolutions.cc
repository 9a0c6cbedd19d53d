// Rewrites for convolutions whose images suit the NPU badly: those of a few channels, as in a model's first layer (its
// stem), and those of one row.
#include "ir/ops.h"
#include "passes/htp/optimize/optimize.h"

namespace hb {
namespace {

using enum Op;
using enum AttrKey;

constexpr int64_t kFewChannels = 4;

// `filter` with the rows of its [taps * inputs, outputs] matrix in another order. A pick of -1 is a row of zeros.
Value PickRows(Value filter, Ints picks, const Shape& shape) {
  const int64_t outputs = filter.dim(3), rows = filter.count() / outputs;
  Ints zeros(outputs);
  for (int64_t i = 0; filter.quant() && i < outputs; ++i) {
    zeros[i] = filter.quant()->zero_points[filter.quant()->per_axis() ? i : 0];
  }
  std::replace(picks.begin(), picks.end(), int64_t{-1}, rows);
  Value stored = Reinterpret(filter, {filter.dtype(), {rows, outputs}});
  Value picked = Gather(Concat({stored, IntTensor(filter.graph(), {1, outputs}, zeros, filter.dtype())}, 0), picks, 0);
  return Reinterpret(picked, {filter.type().element(), shape});
}

// The equivalent of `conv`, whose stride is `block`, as a convolution of stride 1 on `blocks`: its image after
// SpaceToDepth.
Value OnBlocks(Value conv, Value blocks, int64_t block) {
  Value filter = conv.input(1);
  Ints taps, shifts, pads;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t padding = conv.attrs().List(kPadAmount)[2 * axis], before = CeilDiv(padding, block);
    shifts.push_back(before * block - padding);
    taps.push_back(CeilDiv(shifts[axis] + filter.dim(axis), block));
    const int64_t needed = conv.dim(axis + 1) + taps[axis] - 1 - before;
    blocks = Slice(blocks, axis + 1, 0, std::min(needed, blocks.dim(axis + 1)));
    pads.insert(pads.end(), {before, needed - blocks.dim(axis + 1)});
  }
  Ints picks;
  for (int64_t tap = 0; tap < Product(taps); ++tap) {
    for (int64_t place = 0; place < block * block; ++place) {
      const int64_t y = tap / taps[1] * block + place / block - shifts[0];
      const int64_t x = tap % taps[1] * block + place % block - shifts[1];
      const bool is_inside = y >= 0 && y < filter.dim(0) && x >= 0 && x < filter.dim(1);
      for (int64_t c = 0; c < filter.dim(2); ++c) {
        picks.push_back(is_inside ? (y * filter.dim(1) + x) * filter.dim(2) + c : -1);
      }
    }
  }
  Values inputs = conv->inputs;
  inputs[0] = blocks;
  inputs[1] = PickRows(filter, std::move(picks), {taps[0], taps[1], blocks.dim(3), filter.dim(3)});
  return CloneWith(conv, std::move(inputs), PointwiseAttrs().With({kPadAmount, pads}));
}

// The stride of `conv` if it is a stem: a plain convolution on a large image of a few channels. Otherwise 0.
int64_t StemStride(Value conv) {
  Value x = conv.input(0), filter = conv.input(1);
  const Ints &stride = conv.attrs().List(kStride), &pads = conv.attrs().List(kPadAmount);
  const bool is_plain = filter.is_constant() && IsFloatOrPerTensor(x) && conv.attrs().Int(kGroup) == 1 &&
                        conv.attrs().List(kDilation) == Ints{1, 1} && stride[0] == stride[1];
  const bool fits = x.dim(3) <= kFewChannels && std::min(x.dim(1), x.dim(2)) >= 32 &&
                    std::min(filter.dim(0), filter.dim(1)) >= stride[0] && std::max(pads[0], pads[1]) < filter.dim(0) &&
                    std::max(pads[2], pads[3]) < filter.dim(1);
  return is_plain && fits ? stride[0] : 0;
}

Value StemByBlocks(Value conv) {
  const int64_t block = StemStride(conv);
  Value x = conv.input(0);
  // The compiler does this itself for a patch embedding, whose windows do not overlap.
  if (block < 2 || block > 4 || conv.input(1).dim(0) == block) return {};
  // It also does well on a small quantized filter over one channel.
  if (x.quant() && x.dim(3) == 1 && conv.input(1).dim(0) <= 3) return {};
  // Padding the image to whole blocks costs more than the blocks gain, unless the filter is float and large.
  if ((x.dim(1) % block != 0 || x.dim(2) % block != 0) && (x.quant() || conv.input(1).dim(0) <= 3)) return {};
  x = Pad(x, {0, 0, 0, RoundUp(x.dim(1), block) - x.dim(1), 0, RoundUp(x.dim(2), block) - x.dim(2), 0, 0});
  return OnBlocks(conv, Make(kSpaceToDepth, {x}, {{kBlockSize, Ints{block, block}}, {kMode, int{kDepthColumnRow}}}),
                  block);
}

// Transposing a channel-first image of three channels costs more than the layer that reads it. So runs of pixels from
// each plane are read as channels, which needs no transpose, and a 1x1 convolution of ones and zeros puts them in
// order.
Value StemFromPlanes(Value conv) {
  const int64_t block = StemStride(conv);
  Value x = conv.input(0);
  if (block == 0 || block > 4 || !KeepsQuant(x, kTranspose) || x.attrs().List(kPerm) != kToChannelsLast ||
      x->uses > 1 || x.dim(0) > 1) {
    return {};
  }
  // Wider elements transpose well enough, unless the blocks are large. The compiler has a good way of its own for a
  // float patch embedding.
  if (SizeOf(x.dtype()) > 1 && (block < 4 || (!x.quant() && conv.input(1).dim(0) == block))) return {};
  const int64_t run = RoundUp(32, block), planes = x.dim(3), height = x.dim(1) / block, runs = x.dim(2) / run;
  if (x.dim(1) % block != 0 || x.dim(2) % run != 0) return {};
  Value rows = Reshape(x.input(0), {planes, height, block * runs, run});
  Values parts;
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t y = 0; y < block; ++y) {
      parts.push_back(Slice(rows, {plane, plane + 1, 1, 0, height, 1, y * runs, (y + 1) * runs, 1, 0, run, 1}));
    }
  }
  Ints sources;
  for (int64_t left = 0; left < run; left += block) {
    for (int64_t place = 0; place < block * block; ++place) {
      for (int64_t plane = 0; plane < planes; ++plane) {
        sources.push_back((plane * block + place / block) * run + left + place % block);
      }
    }
  }
  Value ordered = PickChannels(Concat(std::move(parts), 3), sources);
  return OnBlocks(conv, Reshape(ordered, {1, height, runs * run / block, block * block * planes}), block);
}

// The first layer of a model for sound strides along one row of a channel or two. Each stride's samples become the
// channels of one position, which moves nothing.
Value StemOfRow(Value conv) {
  Value x = conv.input(0), filter = conv.input(1);
  const Ints& pads = conv.attrs().List(kPadAmount);
  const int64_t stride = conv.attrs().List(kStride)[1], channels = stride * x.dim(3);
  if (x.dim(1) != 1 || filter.dim(0) != 1 || pads[0] + pads[1] > 0 || x.dim(3) > kFewChannels || stride < 2 ||
      filter.dim(1) < stride || !filter.is_constant() || !IsFloatOrPerTensor(x) || conv.attrs().Int(kGroup) != 1 ||
      conv.attrs().List(kDilation) != Ints{1, 1}) {
    return {};
  }
  const int64_t taps = CeilDiv(filter.dim(1), stride), positions = conv.dim(2) + taps - 1;
  Ints picks = Join(Iota(0, filter.dim(1) * x.dim(3)), Ints((taps * stride - filter.dim(1)) * x.dim(3), -1));
  Values inputs = conv->inputs;
  inputs[0] =
      Reshape(PadAxis(x, 2, pads[2], positions * stride - pads[2] - x.dim(2)), {x.dim(0), 1, positions, channels});
  inputs[1] = PickRows(filter, std::move(picks), {1, taps, channels, filter.dim(3)});
  return CloneWith(conv, std::move(inputs), PointwiseAttrs());
}

// Runs a convolution of one row on a grid. The row is cut into the grid's lines, and each line also gets the start of
// the next, as far as the filter reaches.
Value FoldRow(Value conv, TokenGrid preferred) {
  Value x = conv.input(0);
  const Ints& pads = conv.attrs().List(kPadAmount);
  if (x.dim(1) != 1 || conv.input(1).dim(0) != 1 || pads[0] + pads[1] > 0 || !IsFloatOrPerTensor(x) ||
      IsPointwise(conv))
    return {};
  const Shape grid = GridFor(conv.dim(2), conv, preferred);
  const int64_t batch = x.dim(0), stride = conv.attrs().List(kStride)[1], line = grid[1] * stride;
  const int64_t overlap = (conv.input(1).dim(1) - 1) * conv.attrs().List(kDilation)[1] + 1 - stride;
  // The compiler already handles a quantized depthwise convolution of one row well.
  if (grid[0] == 1 || overlap > line || (x.quant() && conv.input(1).dim(2) == 1 && x.dim(3) > 1)) return {};
  // It also folds a row of stride 1 by itself if 8 divides its length. That is better for floats, and if the lines
  // would overlap much.
  if (stride == 1 && x.dim(2) % 8 == 0 && conv.dim(2) == x.dim(2) &&
      (x.quant() ? 4 * overlap > line : x.dim(2) <= 1024))
    return {};
  const int64_t lines = grid[0] + (overlap > 0);
  Value image = Reshape(PadAxis(x, 2, pads[2], lines * line - pads[2] - x.dim(2)), {batch, lines, line, x.dim(3)});
  if (overlap > 0) image = Concat({Slice(image, 1, 0, grid[0]), Slice(Slice(image, 1, 1, lines), 2, 0, overlap)}, 2);
  Values inputs = conv->inputs;
  inputs[0] = image;
  Value y =
      CloneWith(conv, std::move(inputs), conv.attrs().With({kPadAmount, Ints(4, 0)}).With({kStride, Ints{1, stride}}));
  return Slice(Reshape(y, {batch, 1, Product(grid), y.dim(3)}), 2, 0, conv.dim(2));
}

}  // namespace

Rewrites ReshapeConvolutions(TokenGrid preferred) {
  return {{"stem_from_planes", {kConv}, StemFromPlanes},
          {"stem_space_to_depth", {kConv}, StemByBlocks},
          {"stem_space_to_depth", {kConv}, StemOfRow},
          {"fold_conv1d", {kConv}, [preferred](Value conv) { return FoldRow(conv, preferred); }}};
}

}  // namespace hb
