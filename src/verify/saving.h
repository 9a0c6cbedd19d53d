// Checking a graph for a context model. That holds no source graph, so it can never compare or mend: all that is done
// now, and only its guards remain.
#pragma once

#include "verify/review.h"

namespace hb {

struct SavingPlan {
  Placement placement;
  // Bounds on the inputs, beyond which a tensor that no guard watches would overflow.
  std::vector<SlotGuard> input_limits;
};

// `verdicts` are those of earlier runs. If there were none, the graph is compared on seeded inputs, and a warning says
// so. Throws as Review does if the source is strict.
SavingPlan PlanForSaving(const GraphSource& source, const InputSpecs& specs, Verdicts verdicts,
                         Diagnostics& diagnostics);

}  // namespace hb
