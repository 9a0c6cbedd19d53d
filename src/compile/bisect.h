#pragma once

#include "compile/lowered_graph.h"

namespace hb {

// Runs a job in a child process, or here if the options or the system say so, and reports if it takes long. `what` and
// `largest_tensors` are for those reports. `timeout_s` replaces the option's. Throws CompileFailure if the graphs are
// at fault.
CompileResult Compile(Setup& setup, const Target& target, const std::string& request, const std::string& what,
                      const std::string& largest_tensors, std::optional<double> timeout_s = {});

// Pieces that compile, for a draft whose `pieces` may not. The steps that fail alone go to the CPU. Throws `failure`
// again if the compiler fails whatever it is given.
std::vector<Segment> Bisect(Setup& setup, const Target& target, const LoweredGraph& lowered,
                            const std::vector<Segment>& segments, const CompileFailure& failure, bool known_to_fail);

}  // namespace hb
