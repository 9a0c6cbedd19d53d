// The optional rewrites that every backend gains from. Each function returns the rules of one family, from the file
// that is named.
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
// Folds scales and biases into convolutions and matmuls. For fp16 it reads the weights first, and leaves those alone
// that would leave its range. fuse_linear.cc
Rewrites FuseLinear(WeightPrecision precision);

// Common subexpression elimination: merges the nodes that compute the same thing. common_nodes.cc
void MergeCommonNodes(Graph& graph);

}  // namespace hb
