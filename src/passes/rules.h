// The rewrites, a family to a file. lower.cc gives their order.
#pragma once

#include "ir/rewrite.h"
#include "passes/pipeline.h"

namespace hb {

using Rewrites = std::vector<Rewrite>;

Rewrites SimplifyMovement();    // movement.cc
Rewrites SimplifyArithmetic();  // arithmetic.cc
Rewrites FuseActivations();     // fuse_activations.cc
Rewrites FuseNorms();           // fuse_norms.cc
// With `in_fp16`, the backend may round weights to half floats, so those that would change are read first.
Rewrites FuseLinear(bool in_fp16);  // fuse_linear.cc
Rewrites SinkTransposes();          // sink_transposes.cc
Rewrite NarrowToSlices();           // parts.cc
Rewrites FoldQuantization();        // quantization.cc
Rewrites FoldWeightQuantization();
Rewrite DequantizeConstants();
Rewrite ScaleIntegerMatMuls();    // quantization_dynamic.cc
Rewrite LowerRank(int max_rank);  // lower_rank.cc
Rewrites AvoidHtpFaults();        // htp_faults.cc
// Asks the backend about each node, and spells those that it refuses in another way.
Rewrite Legalize(const PassContext& context);  // legalize.cc

// Another spelling that holds for this node's types and sizes, or null.
Value Decompose(Value node);  // legalize_spellings.cc
// The quantised node between a Dequantize of each operand and a Quantize.
Value InFloat(Value node);  // legalize.cc
// The same real values, in the quantised type of the other signedness.
Element OtherSign(const Element& element);
// Warns if 16-bit quantised values pass through floats, for a backend whose floats have fewer bits.
void WarnOfFp16BetweenQuantized(const Graph& graph, const PassContext& context);

inline constexpr std::string_view kCenteringWarning =
    "The backend multiplies two 16-bit quantised tensors only if the second is symmetric, so that one is quantised "
    "again, which loses up to one bit.";

// Merges nodes that compute the same thing.
void MergeCommonNodes(Graph& graph);  // duplicates.cc

// Whether the node or an operand is quantised.
bool TouchesQuant(Value node);
// A constant, or the dequantisation of one.
inline bool IsWeight(Value value) { return (value.is(Op::kDequantize) ? value.input(0) : value).is_constant(); }
// A node of this operator that hands its operand's quantisation on unchanged.
inline bool KeepsQuant(Value node, Op op) {
  return node.is(op) && node.type().element() == node.input(0).type().element();
}

}  // namespace hb
