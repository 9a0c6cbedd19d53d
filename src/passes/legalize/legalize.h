// Making each node acceptable to a backend that does not take every primitive, type or rank.
#pragma once

#include "ir/quantized.h"
#include "passes/capabilities.h"

namespace hb {

// Asks the backend about each node, and re-encodes or decomposes those that it refuses. `context` must outlive the
// rule.
Rewrite Legalize(const PassContext& context);
// The node as a combination of other primitives that is valid for its types and sizes, or null if there is none. See
// decompose.cc.
Value Decompose(Value node);
// Brings each node whose rank is above `max_rank` down to it, by reshapes that merge axes. See lower_rank.cc.
Rewrite LowerRank(int max_rank);

// The quantized type of the other signedness that holds the same dequantized values.
Element OtherSign(const Element& element);
// Whether the backend takes a matmul of two 16-bit tensors whose second is centered on zero.
bool MultipliesWideOperands(const PassContext& context);
// Warns if float nodes lie between 16-bit quantized tensors. It is for a backend that computes in fp16, which has fewer
// bits of precision than they do.
void WarnOfFp16BetweenQuantized(const Graph& graph, const PassContext& context);

// The warning for requantizing the second operand of a 16-bit matmul or convolution to a range centered on zero.
inline constexpr std::string_view kCenteringWarning =
    "The backend multiplies two 16-bit quantised tensors only if the second is symmetric, so that one is quantised "
    "again, which loses up to one bit.";

}  // namespace hb
