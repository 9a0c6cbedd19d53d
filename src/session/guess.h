// A subgraph with open shapes, at sizes that are made up. Planning it packs the weights before any real shape is known.
#pragma once

#include <optional>

#include "compile/subgraph.h"

namespace hb {

struct Guess {
  Subgraph subgraph;  // it lacks the nodes that the sizes do not fit, and has other inputs and outputs
  InputSpecs inputs;
};

// For our CPU backend. Null if the subgraph has few weights, or if made-up sizes could do harm.
std::optional<Guess> GuessSizes(const Subgraph& subgraph);

}  // namespace hb
