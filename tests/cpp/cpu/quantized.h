// Builds random quantized graphs, and checks them against the reference kernels.
#pragma once

#include "cpu/trial.h"

namespace hb::cpu {

DType AnyByte(Trial& t);
// Picks an 8-bit type, or one time in three a 16-bit one.
DType AnyQuantizedType(Trial& t);

// Picks a random scale, and a zero point anywhere in the range of `dtype`.
Element RandomElement(Trial& t, DType dtype);
Value QuantizedInput(Trial& t, DType dtype, const Shape& shape);
// Makes 8-bit weights. They may be signed or not, symmetric or not, and have one scale or one for each index of `axis`.
Value QuantizedWeights(Trial& t, const Shape& shape, int axis);

// Applies `op`, and quantizes its result to the range of its actual values, or to a little less so that some saturate.
Value Calibrated(Trial& t, DType dtype, Op op, const Values& inputs, const Attrs& attrs = {});
// Appends one to three random elementwise nodes to `x`.
Value RandomEpilogue(Trial& t, Value x);

// A value that rounds the other way can grow into a large error in later nodes, so a whole graph cannot be compared
// with the reference. This runs each graph twice on each instruction set. Node by node, each result must be within one
// level of the reference on the same operands. Fused, the graph must give nearly the same bytes as that. Returns the
// kernels of the fused runs.
std::set<std::string> CheckFusions(int seeds, const std::function<Value(Trial&)>& build);

using Kernels = std::set<std::string>;
// Returns `kernels` without those that only move data.
Kernels Computing(Kernels kernels);

}  // namespace hb::cpu
