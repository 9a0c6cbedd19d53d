// Finding the nodes on which the backend's compiler fails. It gives no usable reason, so halves of the graph are
// compiled alone.
#pragma once

#include "compile/split.h"
#include "compile/toolchain.h"

namespace hb {

// Segments that compile, in the place of `segments`, with which a request has ended in `failure`. The nodes that fail
// alone go to the CPU. `graphs_in_request` says how many graphs that request held: if it was one, it need not be
// compiled again to know that it fails. Throws Error if no node is to blame.
std::vector<Segment> Bisect(const Toolchain& toolchain, const Target& target, const LoweredGraph& lowered,
                            const std::vector<Segment>& segments, const CompileFailure& failure,
                            size_t graphs_in_request);

}  // namespace hb
