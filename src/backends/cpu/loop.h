// Runs kLoop nodes. A loop's body is compiled like a whole graph, so this selector lives beside Prepare and BuildPlan.
#pragma once

#include "backends/cpu/plan/selector.h"

namespace hb::cpu {

// Takes a kLoop, which becomes one step, or a kLoopResult, which becomes a view of that step's output.
Emit SelectLoop(Value node, Selection& selection);

}  // namespace hb::cpu
