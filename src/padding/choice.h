// Choosing the capacity for a run's sizes, when the ladder's own does not suit the model or a dimension cannot be
// followed.
#pragma once

#include "padding/capacity.h"
#include "padding/ladder.h"

namespace hb::padding {

// A dimension that stays at its true size.
struct Obstacle {
  Dimension dimension;
  std::string cause;  // it names the node
  bool is_fixed;      // the model takes no larger size, as when the dimension is its channels
};

struct Choice {
  std::vector<Dimension> padded;
  std::vector<Obstacle> obstacles;
};

// Pads as many of `dimensions` as can be, each to its capacity or, failing that, to one nearby.
Choice ChooseCapacity(const Subgraph& subgraph, const InputSpecs& inputs, std::vector<Dimension> dimensions,
                      Dialect dialect);

}  // namespace hb::padding
