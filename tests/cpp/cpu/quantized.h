// Random quantised graphs, and how they are judged.
#pragma once

#include "cpu/trial.h"

namespace hb::cpu {

DType AnyByte(Trial& t);
// Bytes, and one time in three 16 bits.
DType AnyQuantizedType(Trial& t);

// With a random scale, and a zero point anywhere in the type.
Element RandomElement(Trial& t, DType dtype);
Value QuantizedInput(Trial& t, DType dtype, const Shape& shape);
// Eight bits, signed or not, symmetric or not, with one scale or one for each index of `axis`.
Value QuantizedWeights(Trial& t, const Shape& shape, int axis);

// The operator with a result whose range is that of its values, or a little less so that some saturate.
Value Calibrated(Trial& t, DType dtype, Op op, const Values& inputs, const Attrs& attrs = {});
// One to three random elementwise nodes after `x`.
Value RandomEpilogue(Trial& t, Value x);

// A rounding that goes the other way can grow in later nodes. So this runs each graph twice on each instruction set:
// node by node, when each must be within a step of the reference on the same operands; and fused, which must give
// nearly the same bytes. Returns the kernels of the fused runs.
std::set<std::string> CheckFusions(int seeds, const std::function<Value(Trial&)>& build);

using Kernels = std::set<std::string>;
// Those that only move data are left out.
Kernels Computing(Kernels kernels);

}  // namespace hb::cpu
