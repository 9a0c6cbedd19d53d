// What the ranges of a CPU run say about a backend that computes in fp16 and int32: what has left them, and what might.
#pragma once

#include "verify/comparison.h"

namespace hb {

// Whether the backend's types cannot hold the tensor. Masks and constants never count.
bool IsOutOfRange(Value value, const ValueRange& range, const GraphFacts& facts, bool has_only_int32);

// The probes that the backend's nodes need, if runs on inputs like these are to be trusted.
std::set<Probe> NeededProbes(const Comparison& comparison, const Sides& sides);

}  // namespace hb
