// Other spellings for formulas whose operands and results fit fp16, and whose inner values do not. A backend that
// computes in fp16 needs them for a right answer, so they are not optional. They read formulas as importers make them,
// once equal nodes are merged.
#pragma once

#include "ir/rewrite.h"

namespace hb {

// Norms, L2 normalization and cosine similarity: quotients by a root of a sum of squares. See safe_roots.cc.
Rewrites SafeNorms();

// Every other root of a sum of squares. These rules would hide the norms, so they need a later sweep than SafeNorms.
Rewrites SafeRoots();

// Logarithms and quotients of exponentials. See safe_exponentials.cc.
Rewrites SafeExponentials();

}  // namespace hb
