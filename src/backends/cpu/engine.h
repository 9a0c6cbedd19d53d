#pragma once

#include "backends/common/engine.h"
#include "backends/cpu/kernels/machine.h"

namespace hb::cpu {

std::unique_ptr<backend::Engine> MakeEngine(const Machine& machine);

}  // namespace hb::cpu
