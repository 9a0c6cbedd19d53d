// Finds, from a graph's structure alone, the values that need more than fp16's 11 bits: positions, angles, running
// phases, sampling coordinates, and ids that are held in floats.
#pragma once

#include "passes/placement/intervals.h"

namespace hb {

// By node id, what the node computes that fp16 cannot hold; empty for a node that may run in fp16.
std::vector<std::string_view> FindExactValues(const Graph& graph, const Values& order,
                                              const std::vector<Interval>& intervals);

}  // namespace hb
