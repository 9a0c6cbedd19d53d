#pragma once

#include "backends/cpu/kernels/float/kernels.h"
#include "base/cpu_features.h"

namespace hb::cpu {

// What plans are made for.
struct Machine {
  Isa isa;
  CacheSizes caches;
  const FloatKernels& floats;
};

// `isa` must be one of RunnableIsas.
Machine MachineFor(Isa isa, CacheSizes caches = FindCaches());

}  // namespace hb::cpu
