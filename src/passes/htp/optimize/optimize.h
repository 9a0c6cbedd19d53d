// The rewrites that only make a graph cheaper on the NPU. docs/npu-rewrites.md gives the price of each.
//
// The NPU keeps a tensor as [batch, height, width, channels], in tiles of 8 rows and 32 channels, and its threads share
// the work by strips of 8 rows. So a tensor of one row, or of three channels, leaves most of it idle.
#pragma once

#include "passes/rules.h"

namespace hb {

Rewrites FoldScalesAndBiases();                     // npu_scales.cc
Rewrites ShrinkMatMuls();                           // npu_products.cc
Rewrite SplitHeads();                               // npu_attention.cc
Rewrites ReshapeConvolutions(TokenGrid preferred);  // npu_convolutions.cc
Rewrites EaseMovement();                            // npu_movement.cc
Rewrites RecognizeShuffles();                       // npu_images.cc
Rewrites ReplaceGathers();
Rewrite TanhGeluAsGelu();  // npu_activations.cc

// Lays the tokens of a sequence out as an image, through every operator that treats them one by one.
void FoldTokens(Graph& graph, TokenGrid preferred, const RewriteFilter& filter);  // npu_tokens.cc
inline constexpr std::string_view kFoldTokens = "fold_tokens", kCenterAtSource = "centre_at_source";

// {height, width} with room for `tokens` rows like those of `sample`. The height is 1 if they are too few to fold.
Shape GridFor(int64_t tokens, Value sample, TokenGrid preferred);

// Floats, or integers under one scale.
inline bool IsFloatOrPerTensor(Value value) {
  return value.quant() ? !value.quant()->per_axis() : IsFloat(value.dtype());
}
// A convolution that is a matrix product on each pixel.
bool IsPointwise(Value node);
inline Attrs PointwiseAttrs() {
  return {{AttrKey::kStride, Ints{1, 1}},
          {AttrKey::kPadAmount, Ints(4, 0)},
          {AttrKey::kDilation, Ints{1, 1}},
          {AttrKey::kGroup, 1}};
}

}  // namespace hb
