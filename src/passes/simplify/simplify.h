// The optional rewrites that every backend gains from. Each function returns one family of rules, and the comment
// beside it names the file that defines them. docs/npu-rewrites.md says what each rule does.
#pragma once

#include "ir/quantized.h"
#include "ir/rewrite.h"

namespace hb {

Rewrites SimplifyMovement();    // movement.cc
Rewrites SimplifyArithmetic();  // arithmetic.cc
Rewrites FuseActivations();     // fuse_activations.cc
Rewrites FuseNorms();           // fuse_norms.cc
Rewrites SinkTransposes();      // sink_transposes.cc
Rewrite NarrowToSlices();       // slice_pushdown.cc

// The type in which a backend may hold float32 weights.
enum class WeightPrecision : uint8_t { kFp32, kFp16 };
// Folds scales, biases, padding and transposes into convolutions, matmuls and norms. With kFp16, it skips a fold that
// would take weights out of fp16's range. See fuse_linear.cc.
Rewrites FuseLinear(WeightPrecision precision);

// Common subexpression elimination: merges the nodes that compute the same thing. See common_nodes.cc.
void MergeCommonNodes(Graph& graph);

}  // namespace hb
