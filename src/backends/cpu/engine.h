// The CPU backend's Engine. It compiles a graph by Prepare (prepare.h) and then BuildPlan (select.h).
#pragma once

#include "backends/common/engine.h"
#include "backends/cpu/kernels/machine.h"

namespace hb::cpu {

// As backend::MakeEngine, for a machine that the caller chooses. Tests use it to reach every instruction set.
std::unique_ptr<backend::Engine> MakeEngine(const Machine& machine);

}  // namespace hb::cpu
