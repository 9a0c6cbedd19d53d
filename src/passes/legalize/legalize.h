// Making each node acceptable to a backend that does not take every primitive, type or rank.
#pragma once

#include "ir/quantized.h"
#include "passes/capabilities.h"

namespace hb {

// Asks the backend about each node, and re-encodes or decomposes those that it refuses. `context` must outlive the
// rule.
Rewrite Legalize(const PassContext& context);
// The node in other primitives, in a way that holds for its types and sizes; null if there is none. decompose.cc
Value Decompose(Value node);
// Reshapes around each node whose rank is above `max_rank`, by merging axes. lower_rank.cc
Rewrite LowerRank(int max_rank);

// The quantized element of the other signedness that stands for the same real values.
Element OtherSign(const Element& element);
// Warns if 16-bit quantized values pass through floats, for a backend whose floats have fewer bits.
void WarnOfFp16BetweenQuantized(const Graph& graph, const PassContext& context);

inline constexpr std::string_view kCenteringWarning =
    "The backend multiplies two 16-bit quantised tensors only if the second is symmetric, so that one is quantised "
    "again, which loses up to one bit.";

}  // namespace hb
