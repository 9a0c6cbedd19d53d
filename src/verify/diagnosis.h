// Finding why a backend's answer is wrong, and which nodes must leave it.
#pragma once

#include "verify/comparison.h"

namespace hb {

struct Finding {
  Refusal why;
  Values nodes;  // on the backend, of the comparison's graph
};

Mend MendOf(const Finding& finding, const GraphFacts& facts);
// The nodes' part of the work that the backend has now.
double ShareOfBackend(const Values& nodes, const GraphFacts& facts, const Sides& sides);

// The backend's nodes that read or write a tensor which its types cannot hold.
struct RangeFinding : Finding {
  Value first;     // the first such tensor
  Values sources;  // those of the nodes that make one from tensors that fit
};
std::optional<RangeFinding> FindOutOfRange(const Comparison& comparison, const Sides& sides,
                                           const std::vector<std::string>& input_names, bool has_only_int32);

// These two explain `judgement`, in which an output disagreed. `output_names` are for the text.
//
// Null unless rounding to fp16 on the CPU is enough to make the outputs disagree. It needs no compile.
std::optional<Finding> FindLostPrecision(Comparison& comparison, const Sides& sides, const Judgement& judgement,
                                         const std::vector<std::string>& output_names);
// `run` gives the backend's outputs with those nodes on the host too, or null if that does not compile or run.
Finding FindWrongNodes(Comparison& comparison, const Sides& sides, const Judgement& judgement,
                       const std::vector<std::string>& output_names,
                       const std::function<std::optional<HeldOutputs>(const Values& on_host)>& run);

}  // namespace hb
