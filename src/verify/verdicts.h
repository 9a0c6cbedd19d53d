// All that comparisons have shown about one graph at one set of shapes, and its entry in the cache.
#pragma once

#include "compile/toolchain.h"
#include "verify/coverage.h"
#include "verify/drift.h"

namespace hb {

// Runs that the CPU answers, because moving the nodes at fault would take most of the graph from the backend for the
// sake of some inputs.
struct Diversion {
  NamedHostPart cause;
  std::vector<NodeKey> nodes;
  InputLevels levels;          // the inputs that are meant; may be empty if `guard` tells
  std::string guard;           // GuardTripped::what_tripped
  bool is_for_finite = false;  // whether that guard tripped on a finite value
};

struct Verdicts {
  Placement placement;
  std::set<Probe> idle_probes;  // they tripped while the outputs agreed
  Coverage coverage;
  std::vector<Diversion> diversions;
  std::set<StateLink> links;
  uint64_t sample_gap = Sampler::kFirstGap;
};

// `subgraph.model` must have its digest.
Digest VerdictsKey(const Toolchain& toolchain, const Subgraph& subgraph, const InputSpecs& inputs,
                   const Target& target);
// Null if the cache has none.
std::optional<Verdicts> ReadVerdicts(const Cache& cache, const Digest& key);
void WriteVerdicts(const Cache& cache, const Digest& key, std::string_view label, const Verdicts& verdicts);

}  // namespace hb
