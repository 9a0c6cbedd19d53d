// The processor that plans are made for: its kernels and its cache sizes.
#pragma once

#include "backends/cpu/kernels/float/kernels.h"
#include "backends/cpu/kernels/quantized/kernels.h"
#include "base/cpu_features.h"

namespace hb::cpu {

struct Machine {
  Isa isa;
  CacheSizes caches;
  // The best kernels that `isa` can run. The tables are static, so these references never dangle.
  const FloatKernels& floats;
  const quantized::QGemmKernels& qgemm;
  const quantized::RowKernels& quantized_rows;
  const quantized::AmxKernels* amx;  // null unless `isa` is kAmx
};

// `isa` must be one of RunnableIsas(). Tests pass their own `caches`, to reach other block sizes.
Machine MachineFor(Isa isa, CacheSizes caches = FindCaches());

}  // namespace hb::cpu
