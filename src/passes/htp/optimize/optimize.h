// The optional rewrites that only make a graph cheaper on the NPU. Each function returns one family of rules, and the
// comment beside it names the file that defines them. docs/npu-rewrites.md says what each rule does, and when.
//
// The NPU keeps a tensor as [batch, height, width, channels], in tiles of 8 rows and 32 channels, and its threads share
// the work by strips of 8 rows. So a tensor of one row, or of three channels, leaves most of it idle.
#pragma once

#include "passes/htp/common.h"
#include "passes/legalize/legalize.h"

namespace hb {

Rewrites FoldScalesAndBiases();                     // scales.cc
Rewrite ZeroBiases();                               // scales.cc, after those
Rewrites ShrinkMatMuls();                           // matmuls.cc
Rewrite SplitHeads();                               // attention.cc
Rewrites ReshapeConvolutions(TokenGrid preferred);  // convolutions.cc
Rewrites EaseMovement();                            // movement.cc
Rewrites EaseLookups(TokenGrid preferred);          // lookups.cc
Rewrites ConvertAtPorts();                          // ports.cc
Rewrites RecognizeShuffles();                       // images.cc
Rewrites ReplaceGathers();                          // images.cc
Rewrite TanhGeluAsGelu();                           // activations.cc

// Lays the tokens of a sequence out as an image, through every operator that treats them one by one. `filter` may be
// null, and is asked about each group of such operators.
void FoldTokens(Graph& graph, TokenGrid preferred, const RewriteFilter& filter);  // tokens.cc
inline constexpr std::string_view kFoldTokens = "fold_tokens", kCenterAtSource = "centre_at_source";

// The {height, width} of a grid with room for `tokens` tokens, whose type and channels are those of `sample`. The
// height is 1 if they are too few to fold.
Shape GridFor(int64_t tokens, Value sample, TokenGrid preferred);

}  // namespace hb
